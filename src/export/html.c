#include "export/html.h"

#include "base/embed.h"
#include "export/html_encode.h"

#include <zlib.h>
#include <zstd.h>

/* A third more as base64, and the page itself, stay under 10 MB. */
enum { MAX_PACKED_BYTES = 7200 * 1000 };

/* The first whose data fits is taken. */
static const struct html_detail details[] = {
    {.max_bins = 4096, .max_nodes = 1000000, .keeps_callers_lines = true},
    {.max_bins = 1024, .max_nodes = 500000, .rounds_costs = true},
    {.max_bins = 512, .max_nodes = 150000, .rounds_costs = true},
    {.max_bins = 256, .max_nodes = 30000, .rounds_costs = true},
    {.max_bins = 64, .max_nodes = 5000, .rounds_costs = true},
};

/* cmake/web.cmake joins the files of web/, and gives their digests. */
EMBED(page_body, WEB_DIRECTORY "/body.html");
EMBED(page_style, WEB_DIRECTORY "/style.css");
EMBED(page_guard, WEB_DIRECTORY "/guard.js");
EMBED(packed_script, WEB_DIRECTORY "/script.js.zst");

struct html {
    struct exporter exporter;
    const struct export_context *context;
    struct sample_log log;
    struct wait_log waits;
};

static void write_base64(struct span bytes, FILE *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = MIN(bytes.size - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes.bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

/* The page may run its own scripts and style, and load or send nothing. Its worker is for search.
 */
static void write_policy(FILE *out)
{
    static const uint8_t guard[] = {WEB_GUARD_SHA256}, script[] = {WEB_SCRIPT_SHA256};
    static const uint8_t style[] = {WEB_STYLE_SHA256};
    fputs("<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; "
          "trusted-types search; worker-src blob:; script-src 'sha256-",
          out);
    write_base64((struct span){guard, sizeof guard}, out);
    fputs("' 'sha256-", out);
    write_base64((struct span){script, sizeof script}, out);
    fputs("'; style-src 'sha256-", out);
    write_base64((struct span){style, sizeof style}, out);
    fputs("'\">\n", out);
}

static void write_script(FILE *out)
{
    OWNED_MEMORY char *script = memory_new(WEB_SCRIPT_SIZE, 1);
    /* It is the build's own, so it can only lack memory. */
    if (ZSTD_decompress(script, WEB_SCRIPT_SIZE, packed_script,
                        packed_script_end - packed_script) != WEB_SCRIPT_SIZE)
        memory_checked(NULL);
    fwrite(script, 1, WEB_SCRIPT_SIZE, out);
}

static void pack(const struct buffer *plain, struct buffer *packed)
{
    uLongf size = compressBound(plain->count);
    vector_reserve(packed, size);
    /* With room for the worst case, it can only lack memory. */
    if (compress(packed->items, &size, plain->items, plain->count) != Z_OK)
        memory_checked(NULL);
    packed->count = size;
}

static void pack_to_fit(const struct html *html, struct buffer *packed)
{
    OWNED(html_data)
    struct html_data *data = html_data_create(html->context, &html->log, &html->waits);
    for (size_t i = 0; i < ARRAY_COUNT(details); i++) {
        SCOPED(buffer) struct buffer plain = {0};
        html_encode(data, &details[i], &plain);
        pack(&plain, packed);
        if (packed->count <= MAX_PACKED_BYTES)
            return;
    }
    profile_add_note(html->context->profile, "export",
                     "the page is over 10 MB; filters such as --pid make it smaller");
}

/* All outside text is within the base64, where no name can end an element. */
static struct error *write_html(struct exporter *exporter, FILE *out)
{
    SCOPED(buffer) struct buffer packed = {0};
    wait_log_finish(&((struct html *)exporter)->waits);
    pack_to_fit((struct html *)exporter, &packed);
    fputs("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n", out);
    write_policy(out);
    fprintf(out,
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>Sonde</title>\n<script>%s</script>\n<style>%s</style>\n%s"
            "<script id=\"data\" type=\"application/octet-stream\">",
            page_guard, page_style, page_body);
    write_base64(buffer_span(&packed), out);
    fputs("</script>\n<script>", out);
    write_script(out);
    fputs("</script>\n<div id=\"end\"></div>\n</html>\n", out);
    return NULL;
}

static void add_sample(void *context, const struct sample *sample)
{
    struct html *html = context;
    sample_log_add(&html->log, sample);
    wait_log_add(&html->waits, sample);
}

static void destroy(struct exporter *exporter)
{
    struct html *html = (struct html *)exporter;
    sample_log_deinit(&html->log);
    wait_log_deinit(&html->waits);
    free(html);
}

struct exporter *html_create(const struct export_context *context)
{
    struct html *html = NEW(struct html);
    *html = (struct html){.exporter = {.sink = {.context = html,
                                                .sample = add_sample,
                                                .needs_one_clock = true,
                                                .needs_frees = true,
                                                .needs_spans = true},
                                       .write = write_html,
                                       .destroy = destroy},
                          .context = context,
                          .waits = {.profile = context->profile},
                          .log = {.by_event = {.profile = context->profile}}};
    return &html->exporter;
}
