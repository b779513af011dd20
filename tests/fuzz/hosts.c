/* A host that is accepted has one spelling, which the system's resolver reads as we do. */
#include "policy/hosts.h"
#include "proxy-fuzz.h"

#include <arpa/inet.h>
#include <string.h>

static void check_endpoint(const char *text, size_t size)
{
    struct cage_endpoint first;
    struct cage_endpoint again;
    struct in_addr address;

    if (endpoint_parse(text, size, 443, &first) != NULL)
        return;
    require(memchr(text, '\0', size) == NULL && first.port != 0);
    require(endpoint_parse(first.text, strlen(first.text), first.port, &again) == NULL);
    require(again.form == first.form && strcmp(again.text, first.text) == 0 &&
            memcmp(again.address, first.address, sizeof first.address) == 0);
    require((inet_aton(first.text, &address) != 0) == (first.form == CAGE_HOST_IPV4));
}

static void check_entry(const char *text, size_t size, bool allows)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_ERROR struct error error = {0};
    const char *copy = arena_strndup(&arena, text, size);
    const struct host_entry *entry;

    if (host_entry_parse(&arena, copy, allows, &(struct origin){0}, &entry, &error) == 0)
        require(host_entry_covers(entry, entry));
    else
        require(error_is_set(&error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_endpoint((const char *)data, size);
    check_entry((const char *)data, size, true);
    check_entry((const char *)data, size, false);
    return 0;
}
