.PHONY: generate
generate: ## Regenerate code from the proto files
	scripts/proto.sh
