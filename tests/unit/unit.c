#include "unit.h"

#include <stdlib.h>

int main(void)
{
    Suite *const suite = suite_create("unit");
    TCase *const tests = tcase_create("all");

    tcase_set_timeout(tests, 120);
    unit_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *const runner = srunner_create(suite);

    srunner_run_all(runner, CK_ENV);

    const int failed = srunner_ntests_failed(runner);

    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
