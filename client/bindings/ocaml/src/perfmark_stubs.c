/* Perfmark's calls into libperfmark.so. The markers are [@@noalloc]: they must not use the heap. */
#define CAML_NAME_SPACE

#include <dlfcn.h>
#include <string.h>

#include <caml/alloc.h>
#include <caml/mlvalues.h>

#define TEXT_MAX 4096 /* perfd reads no more */

typedef void marker(const char *text);

CAMLprim value perfmark_ocaml_load(value unit);
CAMLprim value perfmark_ocaml_start(value tag);
CAMLprim value perfmark_ocaml_end(value tag);
CAMLprim value perfmark_ocaml_point(value tag);
CAMLprim value perfmark_ocaml_label(value text);

static void ignore(const char *text)
{
    (void)text;
}

static marker *mark_start = ignore, *mark_end = ignore, *mark_point = ignore, *mark_label = ignore;

value perfmark_ocaml_load(value unit)
{
    void *library = dlopen("libperfmark.so", RTLD_NOW);
    marker *start, *end, *point, *label;

    (void)unit;
    if (!library || !(start = (marker *)dlsym(library, "perfmark_start")) ||
        !(end = (marker *)dlsym(library, "perfmark_end")) ||
        !(point = (marker *)dlsym(library, "perfmark_point")) ||
        !(label = (marker *)dlsym(library, "perfmark_label")))
        return caml_alloc_some(caml_copy_string(dlerror()));
    mark_start = start;
    mark_end = end;
    mark_point = point;
    mark_label = label;
    return Val_none;
}

/* Not inlined, so that other tags do not pay for its buffer. */
static __attribute__((noinline)) void send_escaped(marker *mark, const char *bytes, size_t length)
{
    char escaped[TEXT_MAX + 2];
    size_t used = 0;

    for (size_t i = 0; i < length && used < TEXT_MAX; i++) {
        if (!bytes[i])
            escaped[used++] = '\\';
        escaped[used++] = bytes[i] ? bytes[i] : '0';
    }
    escaped[used] = '\0';
    mark(escaped);
}

/* An OCaml string is always followed by a NUL. */
static value send_text(marker *mark, value text)
{
    size_t length = caml_string_length(text);

    if (strlen(String_val(text)) == length)
        mark(String_val(text));
    else
        send_escaped(mark, String_val(text), length);
    return Val_unit;
}

value perfmark_ocaml_start(value tag)
{
    return send_text(mark_start, tag);
}

value perfmark_ocaml_end(value tag)
{
    return send_text(mark_end, tag);
}

value perfmark_ocaml_point(value tag)
{
    return send_text(mark_point, tag);
}

value perfmark_ocaml_label(value text)
{
    return send_text(mark_label, text);
}
