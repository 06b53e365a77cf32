# A tree of its own, since the pkg-config file and the systemd unit hold the prefix.
.PHONY: package
package:
	@$(CONFIGURE) -B $(BUILD)/package -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=/usr
	@for agent in $(AGENTS); do ln -sfn ../static-$$agent $(BUILD)/package/; done
	@cmake --build $(BUILD)/package
	cd $(BUILD)/package && cpack -B ..
