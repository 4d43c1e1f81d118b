# make tune ARCH=8.0  build/tune/dist/tune: a bundle that also holds tests/bench/candidates.def
# make tune-gpu BUNDLE=build/tune/dist/tune  times its kernels against each other

ARCH ?= 9.0
TUNE = $(BUILD)/tune

$(BUILD)/tests/unit/test_params $(BUILD)/tests/unit/test_planner: \
	$(call objects,$(addprefix kernels/host/,choose.c error.c params.c plan_backward.c \
	plan_forward.c plan_mask.c planner.c schedule.c variants.c))

.PHONY: tune

tune: all
	rm -rf $(TUNE)/data
	mkdir -p $(TUNE)
	cp -RL $(BUILD)/share/fabuild $(TUNE)/data
	cat tests/bench/candidates.def >>$(TUNE)/data/kernels/variants.def
	cp tests/bench/tune.json $(TUNE)/fabuild.json
	$(FABUILD) fetch -m $(TUNE)/fabuild.json
	FABUILD_DATA=$(TUNE)/data $(FABUILD) compile -m $(TUNE)/fabuild.json --arch $(ARCH)
	FABUILD_DATA=$(TUNE)/data $(FABUILD) pack -m $(TUNE)/fabuild.json --format dir
