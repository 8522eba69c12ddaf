# The bindings for Ruby, OCaml and the JVM, and their checks. docs/languages.md describes them.

BINDINGS := $(BUILD)/bindings
GEM := $(BINDINGS)/perfmark.gem
JAR := $(BINDINGS)/perfmark.jar
JNI_LIBRARY := $(BUILD)/libperfmark_jni.so
JNI_HEADER := $(BINDINGS)/jni/io_perfd_perfmark_Native.h
JAVA_SOURCES := $(wildcard client/bindings/jvm/java/io/perfd/perfmark/*.java)

JAVA_HOME ?= $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))
CLOJURE_JAR ?= /usr/share/java/clojure.jar
RBS ?= $(or $(shell command -v rbs),rbs3.1)

JAVAC = javac --release 11 -encoding UTF-8 -Xlint:all $(if $(WERROR),-Werror)
JNI_FLAGS = -isystem $(JAVA_HOME)/include -isystem $(JAVA_HOME)/include/linux \
	-isystem $(dir $(JNI_HEADER))
DUNE_FLAGS = --root client/bindings/ocaml --no-print-directory

.PHONY: binding-ruby binding-ocaml binding-jvm

binding-ruby: $(GEM) $(BUILD)/libperfmark.so
binding-ocaml: $(BINDINGS)/ocaml/lib/perfmark/META $(BUILD)/libperfmark.so
binding-jvm: $(JAR) $(JNI_LIBRARY)

$(GEM): $(shell find client/bindings/ruby -type f)
	$(call say,GEM) cd client/bindings/ruby && \
		gem build --silent --output $(abspath $@) perfmark.gemspec

$(BINDINGS)/ocaml/lib/perfmark/META: $(shell find client/bindings/ocaml -type f)
	$(call say,DUNE) dune build $(DUNE_FLAGS) --build-dir $(abspath $(BINDINGS)/dune) \
		--profile release @install && \
		dune install $(DUNE_FLAGS) --build-dir $(abspath $(BINDINGS)/dune) \
		--prefix $(abspath $(BINDINGS)/ocaml) --libdir lib 2>$(BINDINGS)/dune/install.log || \
		{ cat $(BINDINGS)/dune/install.log; exit 1; }

$(JAR) $(JNI_HEADER) &: $(JAVA_SOURCES) client/bindings/jvm/clojure/perfmark/core.clj
	$(call say,JAVAC) rm -rf $(BINDINGS)/classes && \
		$(JAVAC) -d $(BINDINGS)/classes -h $(dir $(JNI_HEADER)) $(JAVA_SOURCES) && \
		jar --create --file $(JAR) -C $(BINDINGS)/classes . -C client/bindings/jvm/clojure . && \
		touch $(JNI_HEADER)

$(JNI_LIBRARY): client/bindings/jvm/native/perfmark_jni.c $(JNI_HEADER) $(BUILD)/libperfmark.so
	$(call say,LD) $(CC) $(COMMON_FLAGS) $(JNI_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared \
		-fPIC -Wl,-rpath,'$$ORIGIN' -o $@ $< -L$(BUILD) -lperfmark

.PHONY: lint-bindings lint-ruby lint-ocaml lint-java lint-clojure

lint-bindings: lint-ruby lint-ocaml lint-java lint-clojure

lint-ruby:
	@rubocop --cache false --format quiet client/bindings/ruby tests/workloads/ruby
	@$(RBS) -I client/bindings/ruby/sig validate --silent

lint-ocaml:
	@mkdir -p $(BINDINGS)
	@dune build $(DUNE_FLAGS) --build-dir $(abspath $(BINDINGS)/dune-lint) --profile dev @check
	@for file in $(filter %.ml %.mli,$(SOURCE_FILES)); do \
		ocp-indent $$file | diff -u $$file - || exit; \
	done

lint-java:
	@$(JAVAC) -Werror -Xdoclint:all/protected -d $(BINDINGS)/classes-lint $(JAVA_SOURCES)
	@found=$$(checkstyle -c client/bindings/jvm/checkstyle.xml $(filter %.java,$(SOURCE_FILES))) || \
		{ echo "$$found"; exit 1; }

# Neither Debian nor conda-forge has clj-kondo. Any warning of the compiler is an error.
lint-clojure: $(JAR)
	@found=$$(java -cp $(CLOJURE_JAR):$(JAR):tests/workloads/jvm clojure.main \
		-e "(binding [*warn-on-reflection* true] (require 'perfmark.core 'marked))" 2>&1) && \
		test -z "$$found" || { echo "$$found"; exit 1; }

$(TIDY)/client/bindings/ruby/%: TIDY_FLAGS = $(COMMON_FLAGS) \
	$(shell ruby -e 'puts RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir") \
		.map { "-isystem " + _1 }')
$(TIDY)/client/bindings/ocaml/% $(TIDY)/tests/workloads/ocaml/%: TIDY_FLAGS = \
	$(COMMON_FLAGS) -isystem $(shell ocamlc -where)
$(TIDY)/client/bindings/jvm/%: TIDY_FLAGS = $(COMMON_FLAGS) $(JNI_FLAGS)
$(TIDY)/client/bindings/jvm/native/perfmark_jni.c.ok: $(JNI_HEADER)
