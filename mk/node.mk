# What the tests of verify and bench make a bundle from: its own bin/fabuild, linked here with libc
# alone, and stand-ins for the driver and the attention library.
STANDIN = $(BUILD)/tests/standin
STANDIN_LINK = $(CC) $(C_OPTIONS) $(WARNINGS) $(CFLAGS) $(LDFLAGS) \
	-shared -fPIC -o $@ $(filter-out %.h %.mk,$^)

check test: $(addprefix $(STANDIN)/,fabuild libcuda.so.1 libfabattn.so)

$(STANDIN)/fabuild: $(call objects,src/cli/node/main.c) $(BUILD)/libfabuild.a
	@mkdir -p $(@D)
	$(LINK) $(SYSTEM_LIBS)

DRIVERS = $(STANDIN)/libcuda.so.1 $(STANDIN)/cuda-11/libcuda.so.1

$(DRIVERS): $(wildcard tests/standin/cuda*.c tests/standin/*.h) $(BUILD)/config.mk
	@mkdir -p $(@D)
	$(STANDIN_LINK) -Wl,-soname,$(@F) $(if $(filter %/cuda-11,$(@D)),-DSTANDIN_CUDA_11)

$(BUILD)/tests/unit/test_launch $(BUILD)/tests/unit/test_loss_launch: \
		$(call objects,$(wildcard kernels/host/*.c)) $(DRIVERS)

$(STANDIN)/libfabattn.so: tests/standin/fabattn.c src/node/half.h $(STANDIN)/libcuda.so.1 \
		kernels/include/fabattn.h
	$(STANDIN_LINK) -lm

DEBIAN_PACKAGES += slurmctld slurmd slurm-client munge openssh-client
# Grid Engine depends on a mail server, and dma is one that runs no daemon.
DEBIAN_PACKAGES += dma gridengine-client gridengine-exec gridengine-master
# The headers that clang-tidy needs for src/core/windows.
DEBIAN_PACKAGES += mingw-w64-x86-64-dev

# The compiler does not list what the assembler includes.
$(call objects,$(wildcard src/sched/*_job.c src/sched/script.c src/sched/*/backend.c)): \
	$(wildcard src/sched/*.sh src/sched/*.py src/sched/*/*.sh)

.PHONY: bench-sinfo
bench-sinfo: $(BUILD)/tests/bench/sinfo
	$<

# Needs Debian's qemu-user, wine and wine64.
.PHONY: test-cross
test-cross: all
	@BUILD='$(abspath $(BUILD))' tests/run tests/large/cross.sh
