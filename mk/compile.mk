# make test-recipes   the shipped recipes, against a real CUDA torch; too large for `make test`
# make test-projects  the rarer ways with project files, real conda packages, and the example; 4 GB
# make test-matrix    every kernel with each toolkit, for each SM; hours of CPU
# make bench-compile  what a cold build of every kernel costs

DEBIAN_PACKAGES += binutils patch procps

.PHONY: test-recipes test-projects test-matrix bench-compile

test-recipes test-matrix: test-%: all $(TEST_TOOLS)
	@BUILD='$(abspath $(BUILD))' tests/run tests/large/$*.sh

test-projects: all $(TEST_TOOLS)
	@BUILD='$(abspath $(BUILD))' tests/run $(addprefix tests/large/,projects.sh conda.sh finetune.sh)

bench-compile: all
	BUILD='$(abspath $(BUILD))' tests/bench/compile_cost.sh
