// SPDX-License-Identifier: GPL-2.0-only
/*
 * A heap census as JSON: one object with the totals, and the lists "vms", "types" and "holders".
 * vmtop heap --since reads back the names and sizes, and ignores the rest.
 */

#include "base/text.h"
#include "format/input.h"
#include "format/json.h"
#include "profile/heap/heap.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* These bound the memory and time that a damaged file can cost. */
#define FILE_SIZE_MAX (32 << 20)
#define TYPES_MAX 256
#define ENTRIES_MAX 100000
#define PATH_SIZE_MAX 16384
#define BYTES_MAX (INT64_C(1) << 44) /* of one entry, so that no sum overflows */
#define REMEDY "Make one with: vmtop heap TARGET --format json > FILE"

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, json_integer((json_int_t)number));
}

static json_t *json_with_totals(json_t *object, const struct heap_vm *vm)
{
	set_number(object, "total", vm->total);
	set_number(object, "total_after", vm->total_after);
	set_number(object, "counted", vm->counted);
	set_number(object, "garbage", vm->garbage);
	set_number(object, "unattributed", heap_unattributed(vm));
	set_number(object, "changed", vm->changed);
	json_object_set_new(object, "ran", json_boolean(vm->ran));
	json_object_set_new(object, "complete", json_boolean(!vm->cut_short));
	json_object_set_new(object, "duration", json_real(vm->seconds));
	return object;
}

static json_t *json_from_vm(const struct heap_vm *vm)
{
	return json_with_totals(json_pack("{si ss so}", "pid", vm->pid, "command", vm->command,
					  "address", json_sprintf("0x%" PRIx64, vm->address)),
				vm);
}

static json_t *json_from_type(const struct heap *heap, const struct heap_type *type)
{
	json_t *object = json_pack("{ss}", "type", type->name);

	set_number(object, "count", type->count);
	set_number(object, "bytes", type->bytes);
	set_number(object, "garbage_count", type->garbage_count);
	set_number(object, "garbage_bytes", type->garbage_bytes);
	if (heap->earlier)
		set_number(object, "growth", type->growth);
	return object;
}

static json_t *json_from_holder(const struct heap *heap, const struct heap_holder *holder)
{
	json_t *object = json_pack("{ss ss}", "path", holder->path, "type", holder->type);

	set_number(object, "bytes", holder->bytes);
	set_number(object, "objects", holder->objects);
	set_number(object, "vms", holder->vms);
	if (heap->earlier) {
		set_number(object, "growth", holder->growth);
		json_object_set_new(object, "new", json_boolean(holder->is_new));
	}
	return object;
}

json_t *heap_to_json(const struct heap *heap)
{
	json_t *vms = json_array(), *types = json_array(), *holders = json_array();
	json_t *object = json_pack("{sI}", "time", (json_int_t)heap->time);
	struct heap_vm sum = heap_sum(heap);

	json_with_totals(object, &sum);
	if (heap->earlier)
		json_object_set_new(object, "since",
				    json_pack("{sI sI}", "time", (json_int_t)heap->earlier->time,
					      "total", (json_int_t)heap_sum(heap->earlier).total));
	for_each_item(const struct heap_vm, vm, heap->vms)
		json_array_append_new(vms, json_from_vm(vm));
	for_each_item(const struct heap_type, type, heap->types)
		json_array_append_new(types, json_from_type(heap, type));
	for_each_item(const struct heap_holder, holder, heap->holders)
		json_array_append_new(holders, json_from_holder(heap, holder));
	json_object_set_new(object, "vms", vms);
	json_object_set_new(object, "types", types);
	json_object_set_new(object, "holders", holders);
	return object;
}

static bool is_size(json_int_t number)
{
	return number >= 0 && number <= BYTES_MAX;
}

static const char *type_name(const char *text)
{
	g_autofree char *clean = text_clean(text, TEXT_NAME_MAX);

	return g_intern_string(clean);
}

static bool read_vm(struct heap *heap, json_t *entry)
{
	struct heap_vm vm = {};
	const char *command, *address;
	json_int_t total;

	if (json_unpack(entry, "{si ss ss sI}", "pid", &vm.pid, "command", &command, "address",
			&address, "total", &total) ||
	    !is_size(total))
		return false;
	vm.command = text_clean(command, TEXT_NAME_MAX);
	vm.address = g_ascii_strtoull(address, NULL, 16);
	vm.total = total;
	g_array_append_val(heap->vms, vm);
	return true;
}

static bool read_type(struct heap *heap, json_t *entry)
{
	const char *name;
	json_int_t bytes;

	if (json_unpack(entry, "{ss sI}", "type", &name, "bytes", &bytes) || !is_size(bytes) ||
	    heap->types->len == TYPES_MAX)
		return false;
	if (bytes)
		heap_add_type(heap, &(struct heap_type){ type_name(name), .bytes = bytes });
	return true;
}

static bool read_holder(struct heap *heap, json_t *entry)
{
	const char *path, *type;
	json_int_t bytes;

	if (json_unpack(entry, "{ss ss sI}", "path", &path, "type", &type, "bytes", &bytes) ||
	    !is_size(bytes))
		return false;
	heap_add_holder(heap, &(struct heap_holder){ text_clean(path, PATH_SIZE_MAX),
						     type_name(type), bytes });
	return true;
}

static bool read_list(struct heap *heap, json_t *document, const char *key,
		      bool (*read)(struct heap *heap, json_t *entry), GError **error)
{
	json_t *list = json_object_get(document, key), *entry;
	size_t index;

	if (!json_is_array(list) || json_array_size(list) > ENTRIES_MAX)
		return fail(error, "is not a whole census: it has no usable \"%s\"", key);
	json_array_foreach(list, index, entry)
		if (!read(heap, entry))
			return fail(error, "is a damaged census: entry %zu of \"%s\" is not valid",
				    index + 1, key);
	return true;
}

static bool read_document(struct heap *heap, json_t *document, GError **error)
{
	json_int_t format = json_integer_value(json_object_get(document, "format"));

	if (json_object_get(document, "samples"))
		return fail(error,
			    "is a profile, which vmtop diff compares, and not a heap census");
	if (!format || !json_object_get(document, "holders"))
		return fail(error, "is JSON, but not a heap census");
	if (format > JSON_FORMAT_VERSION)
		return fail(error, "is a census in format %lld, from a later vmtop", format);
	heap->time = CLAMP(json_integer_value(json_object_get(document, "time")), 0, BYTES_MAX);
	if (!read_list(heap, document, "vms", read_vm, error) ||
	    !read_list(heap, document, "types", read_type, error) ||
	    !read_list(heap, document, "holders", read_holder, error))
		return false;
	heap_rank(heap);
	return true;
}

/* Parses from the first line that starts with a brace, so a prompt or log around it is ignored. */
static json_t *read_json(struct input *input, GError **error)
{
	size_t size = FILE_SIZE_MAX + 1;
	const char *text = (const char *)input_peek(input, &size), *start;
	json_error_t reason;
	json_t *document;

	if (input->error || size > FILE_SIZE_MAX) {
		(void)fail(error, "cannot be read as a census: %s",
			   input->error ? input->error->message : "it is over 32 MiB");
		return NULL;
	}
	start = size && g_str_has_prefix(text, "\xef\xbb\xbf") ? text + 3 : text;
	while (size && start && start[strspn(start, " \t")] != '{') {
		start = strchr(start, '\n');
		start = start ? start + 1 : NULL;
	}
	if (!size || !start) {
		(void)fail(error, size ? "is not a heap census in JSON" : "is empty");
		return NULL;
	}
	document = json_loadb(start, text + size - start, JSON_DISABLE_EOF_CHECK, &reason);
	if (!document) {
		g_autofree char *clean = text_clean(reason.text, TEXT_NAME_MAX);

		(void)fail(error, "is cut off, or is not JSON: %s", clean);
	}
	return document;
}

struct heap *heap_read(const char *path, GError **error)
{
	g_autoptr(heap_t) heap = NULL;
	g_autoptr(input_t) input = input_open(path);
	g_autoptr(GError) reason = NULL;
	json_auto_t *document = NULL;

	if (!input) {
		(void)fail(error, "cannot open the census %s: %s. " REMEDY, path,
			   g_strerror(errno));
		return NULL;
	}
	heap = heap_new();
	document = read_json(input, &reason);
	if (document && read_document(heap, document, &reason))
		return g_steal_pointer(&heap);
	(void)fail(error, "%s %s. " REMEDY, input->name, reason->message);
	return NULL;
}
