/*
 * Perfmark's calls into libperfmark.so. Perfmark.window is in C because Ruby delivers Thread#raise,
 * Thread#kill and timeouts only in Ruby code: none can land between a marker and its `ensure`.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include <ruby.h>
#include <ruby/encoding.h>

typedef void marker(const char *text);

static void ignore(const char *text)
{
    (void)text;
}

static marker *mark_start = ignore, *mark_end = ignore, *mark_point = ignore, *mark_label = ignore;
static VALUE perfmark;

/* Returns why the markers do nothing, or nil. */
static VALUE load_library(void)
{
    void *library = dlopen("libperfmark.so", RTLD_NOW);
    marker *start, *end, *point, *label;

    if (!library || !(start = (marker *)dlsym(library, "perfmark_start")) ||
        !(end = (marker *)dlsym(library, "perfmark_end")) ||
        !(point = (marker *)dlsym(library, "perfmark_point")) ||
        !(label = (marker *)dlsym(library, "perfmark_label")))
        return rb_obj_freeze(rb_external_str_new_cstr(dlerror()));
    mark_start = start;
    mark_end = end;
    mark_point = point;
    mark_label = label;
    return Qnil;
}

/* Whether its bytes are a C string that needs no conversion to UTF-8. */
static bool is_ready(VALUE text)
{
    int encoding = RB_ENCODING_GET_INLINED(text);
    const char *bytes = RSTRING_PTR(text);
    long length = RSTRING_LEN(text);

    return (encoding == rb_utf8_encindex() || encoding == rb_usascii_encindex() ||
            encoding == rb_ascii8bit_encindex()) &&
           bytes && memchr(bytes, 0, length + 1) == bytes + length;
}

static VALUE text_of(VALUE tag)
{
    VALUE text = RB_SYMBOL_P(tag) ? rb_sym2str(tag) : tag;

    if (RB_TYPE_P(text, T_STRING) && is_ready(text))
        return text;
    text = rb_funcall(perfmark, rb_intern("spell"), 1, tag);
    rb_string_value_cstr(&text);
    return text;
}

static VALUE send_text(marker *mark, VALUE text)
{
    mark(RSTRING_PTR(text));
    RB_GC_GUARD(text);
    return Qnil;
}

static VALUE yield_nothing(VALUE unused)
{
    (void)unused;
    return rb_yield_values2(0, NULL);
}

static VALUE close_window(VALUE text)
{
    return send_text(mark_end, text);
}

static VALUE window(VALUE self, VALUE tag)
{
    VALUE text;

    (void)self;
    rb_need_block();
    /* The block may change the caller's string. */
    text = rb_str_new_frozen(text_of(tag));
    send_text(mark_start, text);
    return rb_ensure(yield_nothing, Qnil, close_window, text);
}

static VALUE start(VALUE self, VALUE tag)
{
    (void)self;
    return send_text(mark_start, text_of(tag));
}

static VALUE finish(VALUE self, VALUE tag)
{
    (void)self;
    return send_text(mark_end, text_of(tag));
}

static VALUE point(VALUE self, VALUE tag)
{
    (void)self;
    return send_text(mark_point, text_of(tag));
}

static VALUE label(VALUE self, VALUE text)
{
    (void)self;
    return send_text(mark_label, text_of(text));
}

RUBY_FUNC_EXPORTED void Init_native(void);

void Init_native(void)
{
    rb_ext_ractor_safe(true);
    perfmark = rb_define_module("Perfmark");
    rb_define_const(perfmark, "LOAD_ERROR", load_library());
    rb_define_singleton_method(perfmark, "window", window, 1);
    rb_define_singleton_method(perfmark, "start", start, 1);
    rb_define_singleton_method(perfmark, "finish", finish, 1);
    rb_define_singleton_method(perfmark, "point", point, 1);
    rb_define_singleton_method(perfmark, "label", label, 1);
}
