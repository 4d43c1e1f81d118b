# make test-environment          a bundle with a real CUDA torch; too large for `make test`
# make bench-pack [MANIFEST=F]   a first build beside uv, pack beside conda-pack, and a small change
# make bench-scale               every step at ten times the usual size

DEBIAN_PACKAGES += busybox fish ksh lmod squashfs-tools tcsh time zsh zstd

.PHONY: test-environment bench-pack bench-scale

test-environment: all
	@BUILD='$(abspath $(BUILD))' tests/run tests/large/environment.sh tests/large/second_day.sh

bench-pack: all
	BUILD='$(abspath $(BUILD))' tests/bench/second_day.sh '$(MANIFEST)'

bench-scale: all
	@tests/install-tools libarchive-tools
	BUILD='$(abspath $(BUILD))' tests/bench/scale.sh
