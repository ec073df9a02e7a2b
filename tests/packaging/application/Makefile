# The same project through pkg-config.
all: pkg-config-shared pkg-config-static

pkg-config-shared: $(SAMPLE)
	$(CC) $< -o $@ $$(pkg-config --cflags --libs plait) $(LDFLAGS)

pkg-config-static: $(SAMPLE)
	$(CC) $< -o $@ -l:libplait.a -Wl,--as-needed $$(pkg-config --static --cflags --libs plait)
