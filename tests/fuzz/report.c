/* A saved report or census, through every way to show it and through a comparison with itself. A
 * refusal has a reason, and nothing is worse than itself. */
#include "fuzz.h"

#include "census/compare.h"
#include "census/formats.h"
#include "compare/compare.h"
#include "compare/print.h"
#include "html/page.h"
#include "render/render.h"
#include "report/json.h"
#include "report/report.h"
#include "saved/file.h"
#include "saved/fit.h"
#include "support/text.h"

static struct report *copy(const struct report *original)
{
    json_t *json = report_encode(original);
    const char *problem;
    struct report *report = report_decode_saved(original->region, json, &problem);

    REQUIRE(report);
    json_decref(json);
    return report;
}

static void show(FILE *out, struct report *report, struct view view, int format)
{
    bool threads = report_shows_threads(report);

    if (!threads && saved_fit_view(&view, false, report))
        return;
    if (format > RENDER_CSV)
        page_print(out, report, &view, threads);
    else
        (threads ? render_threads : render_windows)(out, report, &view, format);
}

static void compare_with_itself(FILE *out, const struct report *report, enum stat_id stat)
{
    struct side side = {0};

    if (side_add(&side, "a", copy(report)) == 0 && side_add(&side, "b", copy(report)) == 0) {
        struct comparison *result =
            compare_sides(&side.region, &side, &side, &(struct gate){.stat = stat});

        REQUIRE(result->outcome != OUTCOME_REGRESSION);
        comparison_print(out, result);
        comparison_print_json(out, result);
    }
    region_free(&side.region);
}

/* What is saved of it, with or without a limit, can be read again. */
static void show_census(FILE *out, struct census *census, size_t limit)
{
    const char *problem;
    char *text;
    size_t size;
    FILE *saved = open_memstream(&text, &size);

    census_print(out, census, CENSUS_TEXT, limit);
    census_print(out, census, CENSUS_PAGE, limit);
    census_print(out, census, CENSUS_HP, limit);
    if (!number_or_zero(census->omitted_kinds))
        census_compare(out, census, census, limit % 2);
    census_print(saved, census, CENSUS_JSON, limit);
    fclose(saved);
    REQUIRE(saved_parse(census->region, text, size, &problem).census);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct view views[] = {
        {.fold = true, .histogram = true},
        {.by = ROWS_BY_TAG, .detail = true, .others = true},
        {.by = ROWS_BY_LABEL, .corrected = true, .limit = 2, .metrics = "wall"}};
    static FILE *out;
    static const enum stat_id stats[] = {STAT_MEAN, STAT_P50, STAT_P99};
    struct region region = {0};
    char *text = calloc(size + 1, 1);
    const char *problem;
    struct saved saved = saved_parse(&region, memcpy(text, data, size), size, &problem);
    struct report *report = saved.report;

    if (!out) {
        text_setup();
        out = fopen("/dev/null", "w");
    }
    REQUIRE(!!report + !!saved.census + !!problem == 1);
    if (saved.census)
        show_census(out, saved.census, size % 4);
    if (report) {
        for (int format = RENDER_TABLE; format <= RENDER_CSV + 1; format++)
            show(out, copy(report), views[size % 3], format);
        compare_with_itself(out, report, stats[size / 3 % 3]);
    }
    region_free(&region);
    free(text);
    return 0;
}
