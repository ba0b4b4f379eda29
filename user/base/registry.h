/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Lists that the linker gathers, as it does the kernel's initcalls, so that a command, view,
 * format, runtime or back end is one file with no central table to keep in step.
 * Their order is the link order: sort where it matters.
 */
#ifndef BASE_REGISTRY_H
#define BASE_REGISTRY_H

#define DECLARE_REGISTRY(list, type)                                                               \
	extern const type *const __start_##list[], *const __stop_##list[]

#define REGISTER(list, object)                                                                     \
	static typeof(object) *const registered_##object __attribute__((used, section(#list))) =   \
		&(object)

/* Declares @item, which points at each registered object in turn. */
#define for_each_registered(item, list)                                                            \
	for (typeof(&*__start_##list[0]) item, *item##_slot = (void *)__start_##list;              \
	     item##_slot < __stop_##list && (item = *item##_slot); item##_slot++)

#endif
