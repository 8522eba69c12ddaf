/* A saved report, through every way to show it and through a comparison with itself. A refusal
 * has a reason, and nothing is worse than itself. */
#include "fuzz.h"

#include "compare/compare.h"
#include "html/page.h"
#include "render/comparison.h"
#include "render/render.h"
#include "saved/file.h"
#include "saved/fit.h"
#include "support/field.h"
#include "support/text.h"

static void show(FILE *out, const json_t *original, struct view view, int format)
{
    json_t *report = json_deep_copy(original);
    bool threads = saved_shows_threads(report);
    char *obstacle = threads ? NULL : saved_fit_view(&view, false, report);

    if (obstacle)
        free(obstacle);
    else if (format > RENDER_CSV)
        page_print(out, report, &view, threads);
    else
        (threads ? render_threads : render_windows)(out, report, &view, format);
    json_decref(report);
}

static void compare_with_itself(FILE *out, json_t *report, enum change_stat stat)
{
    struct side side;

    side_init(&side, NULL, false);
    if (side_add(&side, "a", report) == 0 && side_add(&side, "b", report) == 0) {
        json_t *result = compare_sides(&side, &side, &(struct gate){.stat = stat});

        REQUIRE(strcmp(field_text(result, "result"), "regression") != 0);
        comparison_print(out, result);
        json_decref(result);
    }
    side_free(&side);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct view views[] = {
        {.fold = true, .histogram = true},
        {.by = ROWS_BY_TAG, .detail = true, .others = true},
        {.by = ROWS_BY_LABEL, .corrected = true, .limit = 2, .metrics = "wall"}};
    static FILE *out;
    char *text = calloc(size + 1, 1), *problem;
    json_t *report = saved_parse(memcpy(text, data, size), size, &problem);

    if (!out) {
        text_setup();
        out = fopen("/dev/null", "w");
    }
    REQUIRE(!report != !problem);
    if (report) {
        for (int format = RENDER_TABLE; format <= RENDER_CSV + 1; format++)
            show(out, report, views[size % 3], format);
        compare_with_itself(out, report, size / 3 % 3);
    }
    json_decref(report);
    free(problem);
    free(text);
    return 0;
}
