/* What the host-matching files share. Each parser returns NULL, or why it refuses the text. */
#pragma once

#include "policy/hosts.h"

enum { IPV4_BITS = 32, IPV6_BITS = 128, MAPPED_PREFIX_BITS = IPV6_BITS - IPV4_BITS };

struct span {
    const char *text;
    size_t length;
};

struct range {
    enum cage_host_form form;
    uint8_t address[16];
    unsigned bits;
};

/* port->text is NULL if there is none. The host keeps its brackets. */
const char *authority_split(struct span whole, struct span *host, struct span *port);
const char *port_parse(struct span text, uint16_t *port);
/* Sets the form, address and text. A mapped IPv6 address becomes the IPv4 one. */
const char *host_parse(struct span text, struct cage_endpoint *endpoint);

struct range range_of(const struct cage_endpoint *endpoint);
bool range_covers(const struct range *outer, const struct range *inner);
/* Finds the IPv4 address that a NAT64 or 6to4 address leads to. */
bool address_carried(const struct range *address, struct range *carried);
bool address_is_public(const struct range *address);

/* Fails if anyone can get a name that matches *.suffix, or if that cannot be known. */
MUST_CHECK int wildcard_check(const char *suffix, const struct origin *origin, struct error *error);
