# Archives of the last commit, left in build/. See docs/releasing.md.

.PHONY: dist deb distcheck

DISTVERSION = $(shell sed -n 's/^  "version": "\(.*\)",$$/\1/p' packaging/META.json)

dist deb:
	@packaging/build $@ $(DISTVERSION)

distcheck:
	@$(MAKE) --no-print-directory test ARGS="test/packaging/installing.py -n 3"
