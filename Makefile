.PHONY: build test lint docs

build:
	go build -o bin/tidepool ./cmd/tidepool

# Many packages start a real control plane, so only two run at a time.
test:
	go test -p 2 -timeout 25m ./...

lint:
	go vet ./...
	golangci-lint run ./...
	go mod tidy -diff

# Rewrites generated files. A package takes part by giving its tests an -update flag.
docs:
	go test -p 2 $$(grep -rlE --include='*_test.go' 'flag\.Bool(Var)?\(.*"update"' cmd internal | sed 's|^|./|; s|/[^/]*$$||' | sort -u) -update
