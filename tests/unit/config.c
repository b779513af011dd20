#include "config-modules.h"
#include "config/merge.h"
#include "unit.h"

static const struct origin somewhere = {LAYER_USER, "test.yaml"};

static const struct cage_option *option_of(const char *name)
{
    const struct cage_module *module = NULL;

    ck_assert_int_eq(find_test_module(NULL, "tool", &module, NULL), 1);
    return option_find(module, name);
}

static const struct {
    const char *option;
    const char *text;
    bool valid;
    uint64_t number;
} spellings[] = {
    {"size", "512", true, 512},
    {"size", "2k", true, 2048},
    {"size", "3 MiB", true, 3 << 20},
    {"size", "1TB", true, UINT64_C(1) << 40},
    {"size", "unlimited", true, CAGE_UNLIMITED},
    {"size", "16777216T"},
    {"size", "1.5G"},
    {"size", "G"},
    {"size", "1Gb"},
    {"size", ""},
    {"count", "010", true, 10},
    {"count", "-1"},
    {"count", "18446744073709551616"},
    {"strict", "Yes", true, 1},
    {"strict", "off", true, 0},
    {"strict", "2"},
    {"level", "high", true, 2},
    {"level", "High"},
    {"ports", "65535", true, 65535},
    {"ports", "65536"},
    {"ports", "0"},
    {"paths", "~/x", true},
    {"paths", "~root/x"},
    {"paths", "$HOME/x"},
};

START_TEST(values_have_one_meaning)
{
    AUTO_ERROR struct error error = {0};
    struct value value;
    const int result = value_parse(option_of(spellings[_i].option), spellings[_i].text, &somewhere,
                                   &value, &error);

    ck_assert_int_eq(result == 0, spellings[_i].valid);
    ck_assert(result < 0 ? error_is_set(&error) : value.shown.number == spellings[_i].number);
}

enum { UNSET = -1 };

static const struct {
    enum cage_option_type type;
    enum cage_effect effect;
    int now;
    int next;
    bool loosens;
} orders[] = {
    {CAGE_BOOL, CAGE_TIGHTENS, 1, 0, true},
    {CAGE_BOOL, CAGE_TIGHTENS, 0, 1, false},
    {CAGE_BOOL, CAGE_LOWER_IS_TIGHTER, UNSET, 1, true},
    {CAGE_BOOL, CAGE_LOOSENS, 1, 0, true},
    {CAGE_BOOL, CAGE_LOOSENS, 1, 1, false},
    {CAGE_NUMBER, CAGE_LOWER_IS_TIGHTER, UNSET, 5, false},
    {CAGE_NUMBER, CAGE_LOWER_IS_TIGHTER, 4, 5, true},
    {CAGE_NUMBER, CAGE_LOOSENS, UNSET, 0, true},
    {CAGE_CHOICE, CAGE_LOWER_IS_TIGHTER, UNSET, 1, true},
    {CAGE_CHOICE, CAGE_LOWER_IS_TIGHTER, 2, 1, false},
    {CAGE_STRING, CAGE_TIGHTENS, UNSET, 1, false},
    {CAGE_STRING, CAGE_TIGHTENS, 0, 1, true},
    {CAGE_PATHS, CAGE_TIGHTENS, UNSET, 1, false},
    {CAGE_PORTS, CAGE_LOWER_IS_TIGHTER, UNSET, 1, true},
};

START_TEST(the_table_says_what_loosens)
{
    static const char *const texts[] = {"0", "1", "2", "3", "4", "5"};
    const struct cage_option option = {"any", orders[_i].type, orders[_i].effect};
    const int before = orders[_i].now == UNSET ? 0 : orders[_i].now;
    const struct value now = {{texts[before], (uint64_t)before}};
    const struct value next = {{texts[orders[_i].next], (uint64_t)orders[_i].next}};

    ck_assert_int_eq(value_loosens(&option, orders[_i].now == UNSET ? NULL : &now, &next),
                     orders[_i].loosens);
}

static const struct {
    const char *text;
    const char *cause;
} refusals[] = {
    {"a: 1\nb: 2\na: 3", "test.yaml:3:1: duplicate key \"a\"; it is on line 1"},
    {"a: &x [*x]", "no anchor &x"},
    {"a: [*.example.org]", "quotes"},
    {"a: \"x\\0y\"", "NUL"},
    {"a: !include x", "tag"},
    {"%TAG ! x\n---\na: 1", "%TAG"},
    {"a: 1\n---\nb: 2", "second YAML document"},
    {"[a]: 1", "a key must be a name"},
    {"<<: x", "takes a mapping"},
    {"a:\n\t- b", "not tabs"},
    {"a:\u00a0x\nb: y", "no-break spaces"},
    {"a: \xff", "UTF-8"},
    {"[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]", "levels deep"},
    {"a: &a [[[[[[[[[[]]]]]]]]]]\nb: [[[[[[[[[[*a]]]]]]]]]]", "levels deep"},
    {"a: &a [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]\n"
     "b: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a]\n"
     "c: &c [*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b]\n"
     "d: &d [*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c]\n",
     "aliases expanded"},
};

START_TEST(bad_documents_name_the_cause)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_ERROR struct error error = {0};
    const char *const text = refusals[_i].text;
    const struct node *root;

    ck_assert_int_eq(document_parse(&arena, &somewhere, text, strlen(text), &root, &error), -1);
    ck_assert_msg(strstr(error_text(&error), refusals[_i].cause) != NULL, "%s", error_text(&error));
}

START_TEST(merged_keys_yield_and_keep_their_place)
{
    static const char text[] = "x: &x {a: 1, b: 2}\ny:\n  <<: *x\n  a: 3\n";
    AUTO_ARENA struct arena arena = {0};
    AUTO_ERROR struct error error = {0};
    const struct node *root;

    ck_assert_int_eq(document_parse(&arena, &somewhere, text, strlen(text), &root, &error), 0);

    const struct node *const merged = node_get(root, "y");

    ck_assert_str_eq(node_get(merged, "a")->text, "3");
    ck_assert_uint_eq(node_get(merged, "b")->origin.line, 1);
    ck_assert_uint_eq(node_get(merged, "b")->origin.column, 17);
}

void unit_tests(TCase *tests)
{
    tcase_add_loop_test(tests, values_have_one_meaning, 0, COUNT_OF(spellings));
    tcase_add_loop_test(tests, the_table_says_what_loosens, 0, COUNT_OF(orders));
    tcase_add_loop_test(tests, bad_documents_name_the_cause, 0, COUNT_OF(refusals));
    tcase_add_test(tests, merged_keys_yield_and_keep_their_place);
}
