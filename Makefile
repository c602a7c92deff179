.PHONY: run build test lint bench chaos simulate soak fuzz dist inputs corpus score

# A real Sentry SDK event, through a real model, to a proven branch.
run: build
	@infra/demo/run target/release/roost

build:
	@infra/setup
	cargo build --release --locked

MAVEN_REPOSITORY = /usr/share/maven-repo
MAVEN_PLUGINS = $(MAVEN_REPOSITORY)/org/apache/maven/plugins
test:
	@infra/setup npm openssl chromium faketime dovecot:dovecot-imapd \
		bundle:ruby-bundler rspec:ruby-rspec phpunit composer mvn:maven javac:default-jdk-headless \
		$(MAVEN_REPOSITORY)/junit/junit:junit4 $(MAVEN_PLUGINS)/maven-surefire-plugin:libsurefire-java \
		$(MAVEN_PLUGINS)/maven-compiler-plugin:libmaven-compiler-plugin-java \
		$(MAVEN_PLUGINS)/maven-resources-plugin:libmaven-resources-plugin-java
	@infra/test

lint:
	@infra/setup shellcheck npm rubocop phpcs:php-codesniffer
	@infra/lint
	@infra/check-deploy

TIMINGS = TEST_TOOLS=$${XDG_CACHE_HOME:-$$HOME/.cache}/nightroost/test-tools cargo bench --locked --bench timings --

# ONLY names some of its parts, such as "storm bands". PEERS is a folder with the peers' scripts, and CORPUS one with a bugs.jsonl.
bench:
	@infra/setup
	PEERS="$(abspath $(PEERS))" CORPUS="$(abspath $(CORPUS))" $(TIMINGS) $(ONLY)

# These three need what `make test` installs. A round has 20 faults.
SEED ?= 1
ROUNDS ?= 50
SIGNALS ?= 100000
chaos:
	SEED=$(SEED) ROUNDS=$(ROUNDS) SIGNALS=$(SIGNALS) $(TIMINGS) chaos

SEEDS ?= 0..10000
simulate:
	SEEDS=$(SEEDS) $(TIMINGS) simulate

MINUTES ?= 30
soak:
	MINUTES=$(MINUTES) $(TIMINGS) soak

# For each parser.
FUZZ_SECONDS ?= 60
fuzz:
	@infra/setup
	@infra/fuzz $(FUZZ_SECONDS)

dist: build
	@infra/dist target/release

# Real mail, webhooks, sequences and duplicates. CORPUS has the folders mail, webhooks, field and duplicates.
inputs:
	@infra/setup
	cargo build --locked --workspace --bins --tests
	python3 tests/inputs.py target/debug/roost "$(CORPUS)"

# Real bugs: environments, proofs and `locate`. CORPUS is a folder with a bugs.jsonl.
corpus: build
	python3 tests/corpus.py target/release/roost "$(CORPUS)"

# How many of those bugs the configured model fixes.
score: build
	python3 tests/corpus.py target/release/roost "$(CORPUS)" --score
