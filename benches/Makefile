# Builds the static programs that vmtune runs on hosts and inside guests.
#
#   make                             into ../vmtune/bin
#   make OUT=dir BUILD=dir           where the programs and the objects go
#   make CC=aarch64-linux-gnu-gcc    for another architecture
#   make WERROR=1                    with warnings as errors
#   make SANITIZE=thread bench       or address,undefined; linked dynamically
#   make EXTRA=file.c bench          with more sources in the benchmark program

OUT := ../vmtune/bin
CFLAGS ?= -O2

# No contraction into fused multiply-adds, so that check values agree between machines.
flags := -std=gnu11 -D_GNU_SOURCE -I. -pthread -ffp-contract=off -fno-math-errno \
	-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	$(if $(WERROR),-Werror) $(if $(SANITIZE),-g -fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
link := $(if $(SANITIZE),,-static -s)

# Each set of options has its own objects, so that builds never mix.
BUILD := build/$(firstword $(shell echo '$(CC) $(flags) $(CPPFLAGS) $(CFLAGS)' | cksum))

agent_sources := $(wildcard agent/*.c)
bench_sources := $(filter-out agent/% build/%,$(wildcard *.c */*.c))
agent_objects := $(agent_sources:%.c=$(BUILD)/%.o)
bench_objects := $(bench_sources:%.c=$(BUILD)/%.o)

# Given options, always link: the programs' dates say nothing of how they were built, and OUT may
# hold spaces, which targets cannot.
stem := $(if $(MAKEOVERRIDES),link,$(OUT)/vmtune)

.PHONY: all bench agent clean link-bench link-agent
all: bench agent
bench: $(stem)-bench
agent: $(stem)-agent

# Linked under another name first: a running copy is never overwritten.
define link_program
	@mkdir -p "$(OUT)"
	$(CC) $(flags) $(CFLAGS) $(link) $(LDFLAGS) -o "$(OUT)/.$(1).$$$$" $(2) -lm \
		&& mv -f "$(OUT)/.$(1).$$$$" "$(OUT)/$(1)"
endef

$(stem)-bench: $(bench_objects)
	$(call link_program,vmtune-bench,$^ $(EXTRA))

$(stem)-agent: $(agent_objects)
	$(call link_program,vmtune-agent,$^)

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(flags) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf build "$(OUT)/vmtune-bench" "$(OUT)/vmtune-agent"

-include $(agent_objects:.o=.d) $(bench_objects:.o=.d)
