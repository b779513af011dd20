# Builds against an installed cagestack. Set PKG_CONFIG_PATH if that is in a prefix of its own.

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -Wall -Wextra

moduledir := $(shell $(PKG_CONFIG) --variable=moduledir cagestack)
vendordir := $(shell $(PKG_CONFIG) --variable=vendordir cagestack)

ifeq ($(moduledir),)
$(error pkg-config does not find cagestack; set PKG_CONFIG_PATH)
endif

cage_acme.so: acme.c
	$(CC) $(CFLAGS) $(shell $(PKG_CONFIG) --cflags cagestack) -fPIC -fvisibility=hidden -shared \
		$(LDFLAGS) -o $@ $<

check: cage_acme.so
	cagestack rules ./cage_acme.so paths=/opt/acme | grep 'hide  */opt/acme'

install: cage_acme.so
	install -d $(DESTDIR)$(moduledir) $(DESTDIR)$(vendordir)
	install -m 644 cage_acme.so $(DESTDIR)$(moduledir)
	install -m 644 50-acme.yaml $(DESTDIR)$(vendordir)

clean:
	rm -f cage_acme.so

.PHONY: check install clean
