#include "export/flame.h"

#include "base/text.h"

enum { WIDTH = 1200, MARGIN = 16, HEADER = 88, ROW = 18, TEXT_INSET = 4, MIN_LETTERS = 3 };
enum { TITLE_LETTERS = 110, SUBTITLE_LETTERS = 170, KEY_LETTERS = 28 };

/* Of a monospace font at 11 pixels. */
#define LETTER_WIDTH 6.65

void flame_add(struct flame *flame, size_t depth, double width, const char *name,
               const char *detail, struct flame_paint paint)
{
    double start = *vector_at(&flame->next_starts, depth);
    flame->next_starts.items[depth] = start + width;
    *vector_at(&flame->next_starts, depth + 1) = start;
    struct flame_box box = {.depth = depth, .start = start, .width = width, .paint = paint};
    box.name = strings_intern(&flame->texts, name);
    box.detail = strings_intern(&flame->texts, detail);
    vector_push(&flame->boxes, box);
}

void flame_add_key(struct flame *flame, const char *name, struct flame_paint paint)
{
    vector_push(&flame->legend,
                (struct flame_key){.name = strings_intern(&flame->texts, name), .paint = paint});
}

void flame_deinit(struct flame *flame)
{
    vector_free(&flame->boxes);
    vector_free(&flame->legend);
    vector_free(&flame->next_starts);
    strings_deinit(&flame->texts);
}

uint32_t flame_blend(uint32_t from, uint32_t to, double part)
{
    uint32_t colour = 0;
    for (int shift = 0; shift < 24; shift += 8)
        colour |= (uint32_t)((from >> shift & 255) * (1 - part) + (to >> shift & 255) * part)
                  << shift;
    return colour;
}

static const char *next_letter(const char *at)
{
    for (at++; (*at & 0xc0) == 0x80;)
        at++;
    return at;
}

static void write_letter(const char *at, FILE *out)
{
    if (*at == '<' || *at == '>' || *at == '&')
        fprintf(out, "&#%d;", *at);
    else if (text_starts_with(at, "\xef\xbf\xbe") || text_starts_with(at, "\xef\xbf\xbf"))
        fputs("\xef\xbf\xbd", out); /* XML forbids U+FFFE and U+FFFF */
    else
        fwrite(at, 1, next_letter(at) - at, out);
}

/* The result is the number of letters written. */
static size_t write_text(const char *text, size_t max_letters, FILE *out)
{
    OWNED_MEMORY char *clean = text_clean(text, TEXT_FOR_TERMINAL);
    size_t count = 0;
    for (const char *at = clean; *at; at = next_letter(at)) {
        if (++count == max_letters && *next_letter(at)) {
            fputs("\xe2\x80\xa6", out);
            break;
        }
        write_letter(at, out);
    }
    return count;
}

static void write_rectangle(double x, size_t y, double width, int height, struct flame_paint paint,
                            FILE *out)
{
    fprintf(out, "<rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" rx=\"2\" ", x, y, width,
            height);
    if (paint.style == FLAME_CUT)
        fputs("fill=\"url(#cut)\"/>", out);
    else if (paint.style == FLAME_INLINED)
        fprintf(out, "fill=\"#%06x\" fill-opacity=\".45\"/>", paint.colour);
    else
        fprintf(out, "fill=\"#%06x\"/>", paint.colour);
}

/* Where room is short, the end of a C++ or Rust name says most. */
static const char *without_scopes(const char *name, size_t letters)
{
    const char *end = name + strcspn(name, "(<"), *scope;
    while ((size_t)(end - name) >= letters && (scope = memmem(name, end - name, "::", 2)))
        name = scope + 2;
    return name;
}

static void write_box(const struct flame *flame, const struct flame_box *box, size_t y, FILE *out)
{
    const char *name = strings_get(&flame->texts, box->name);
    double x = MARGIN + box->start * (WIDTH - 2 * MARGIN);
    double width = box->width * (WIDTH - 2 * MARGIN);
    fputs("<g><title>", out);
    write_text(name, SIZE_MAX, out);
    fputs("\n", out);
    write_text(strings_get(&flame->texts, box->detail), SIZE_MAX, out);
    fputs("</title>", out);
    write_rectangle(x, y, width > 2 ? width - 0.7 : width, ROW - 1, box->paint, out);
    double letters = (width - 2 * TEXT_INSET) / LETTER_WIDTH;
    if (letters >= MIN_LETTERS) {
        fprintf(out, "<text x=\"%.1f\" y=\"%zu\"%s>", x + TEXT_INSET, y + 12,
                box->paint.style == FLAME_INLINED ? " font-style=\"italic\"" : "");
        write_text(without_scopes(name, letters), letters, out);
        fputs("</text>", out);
    }
    fputs("</g>\n", out);
}

static void write_header(const struct flame *flame, const char *title, const char *subtitle,
                         FILE *out)
{
    fprintf(out, "<text x=\"%d\" y=\"28\" font-size=\"16\" font-weight=\"bold\">", MARGIN);
    write_text(title, TITLE_LETTERS, out);
    fprintf(out, "</text>\n<text x=\"%d\" y=\"48\" fill=\"#5b6472\">", MARGIN);
    write_text(subtitle, SUBTITLE_LETTERS, out);
    fputs("</text>\n", out);
    double x = MARGIN;
    vector_each (key, &flame->legend) {
        write_rectangle(x, 60, 11, 11, key->paint, out);
        fprintf(out, "<text x=\"%.1f\" y=\"69\">", x + 16);
        x +=
            32 + LETTER_WIDTH * write_text(strings_get(&flame->texts, key->name), KEY_LETTERS, out);
        fputs("</text>\n", out);
    }
}

void flame_write(const struct flame *flame, const char *title, const char *subtitle, FILE *out)
{
    size_t height = HEADER + MAX(flame->next_starts.count, 1) * ROW;
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
            "viewBox=\"0 0 %d %zu\" font-family=\"ui-monospace, Menlo, Consolas, monospace\" "
            "font-size=\"11\" fill=\"#1b2230\">\n"
            "<defs><pattern id=\"cut\" width=\"6\" height=\"6\" patternUnits=\"userSpaceOnUse\" "
            "patternTransform=\"rotate(45)\"><path d=\"M0 0h6v6H0z\" fill=\"#fde8e8\"/>"
            "<path d=\"M0 0h2v6H0z\" fill=\"#f3b0b0\"/></pattern></defs>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height);
    write_header(flame, title, subtitle, out);
    vector_each (box, &flame->boxes)
        write_box(flame, box, HEADER + box->depth * ROW, out);
    fputs("</svg>\n", out);
}
