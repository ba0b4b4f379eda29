// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/nim/nim.h"
#include "unit.h"

static void assert_demangled(const char *symbol, const char *expected)
{
	g_autofree char *name = NULL, *file = NULL, *both = NULL;

	if (nim_demangle(symbol, true, &name, &file))
		both = g_strconcat(file, ":", name, NULL);
	ck_assert_pstr_eq(both, expected);
}

START_TEST(each_versions_names)
{
	assert_demangled("fib__b_7", "b.nim:fib");
	assert_demangled("fib__b_u7.constprop.0", "b.nim:fib");
	assert_demangled("_ZN6shapes5heavyE3int", "shapes.nim:heavy");
	assert_demangled("GC_fullCollect__system_2265", "system.nim:GC_fullCollect");
	assert_demangled("addInt__stdZprivateZdigitsutils_u184",
			 "std/private/digitsutils.nim:addInt");
	assert_demangled("run__my95app50_3", "my_app2.nim:run");
	assert_demangled("run__sha256_u3", "sha256.nim:run");
}
END_TEST

START_TEST(signs_are_spelt_back)
{
	assert_demangled("lteqpercent___system_985", "system.nim:<=%");
	assert_demangled("X5BX5Deq___a_u1", "a.nim:[]=");
	assert_demangled("eqdestroy___a_u1", "a.nim:=destroy");
	assert_demangled("starteq___a_u1", "a.nim:start=");
	assert_demangled("colonanonymous___a_u1", "a.nim::anonymous");
	assert_demangled("_ZN6shapes16grXC3XB6XC3X9Fe_E5float", "shapes.nim:größe");
	assert_demangled("plus__a_u1", "a.nim:plus");
}
END_TEST

START_TEST(other_symbols_are_not_nims)
{
	static const char *const others[] = {
		"",	   "main",	     "__libc_start_main", "a__b",
		"sha_256", "__memcpy_avx_2", "_ZN3Foo3barEv",	  "_ZN3foo99barE",
		"___a_1"
	};

	for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
		assert_demangled(others[i], NULL);
}
END_TEST

UNIT_TESTS(each_versions_names, signs_are_spelt_back, other_symbols_are_not_nims)
