# make demo  takes DEMO_MANIFEST from nothing to a checked bundle, in build/demo. It needs a network
#            and Python or a conda client, and no GPU.
DEMO_MANIFEST = manifests/a800.json
DEMO = $(BUILD)/demo
DEMO_NAME = $(basename $(notdir $(DEMO_MANIFEST)))
DEMO_ARCHIVE = $(DEMO)/dist/$(DEMO_NAME).tar.gz

.PHONY: demo

demo: all
	@mkdir -p $(DEMO)
	cp $(DEMO_MANIFEST) $(DEMO)/fabuild.json
	$(FABUILD) fetch -m $(DEMO)
	$(FABUILD) compile -m $(DEMO)
	$(FABUILD) pack -q -m $(DEMO)
	$(FABUILD) verify --no-gpu $(DEMO_ARCHIVE)
	@printf '%s\n' '' 'To prove it on a GPU, copy it to the cluster:' \
		'  scp $(DEMO_ARCHIVE) CLUSTER:' \
		'and run there:' \
		'  tar xf $(DEMO_NAME).tar.gz && sbatch $(DEMO_NAME)/share/verify.sbatch $(DEMO_NAME)'
