// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the subrequests of ngx.location.capture().
 *
 * Unlike nginx's own, they are on no list of their parent's: see ngx_http_lua_subrequest() in
 * ngx_http_lua_subrequest.c. But they are allocated from its pool, so that is searched for them.
 */
#include "runtime/luajit/flight/nginx/worker.h"

#define BLOCKS_MAX 256
#define BLOCK_SIZE_MAX (64 << 10)
#define FOUND_MAX 256 /* each may cost the caller dozens of reads */

/* From ngx_http_request_t.main. */
#define AFTER_MAIN_PARENT 8
#define AFTER_MAIN_POST_SUBREQUEST 24

/* ngx_pool_data_t (ngx_palloc.h), with which each block of a pool starts. */
struct block {
	uint64_t last, end, next;
};

/*
 * The context of the thread that waits for a subrequest. It is the second field of an
 * ngx_http_lua_post_subrequest_data_t, which is the second of ngx_http_post_subrequest_t.
 */
static uint64_t waiter_of(const struct search *search, const uint8_t *links)
{
	uint64_t callback = lj_load(links + AFTER_MAIN_POST_SUBREQUEST);

	return word_at(search, word_at(search, callback + WORD) + WORD);
}

GArray *subrequests_find(const struct search *search, const struct request *main, uint64_t parent,
			 uint64_t context)
{
	size_t needed = request_main_offset(search) + AFTER_MAIN_POST_SUBREQUEST + WORD;
	GArray *found = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	size_t pool_offset = request_pool_offset(main);
	uint64_t pool = pool_offset ? lj_load(main->bytes + pool_offset) : 0;
	uint64_t size = word_at(search, pool + offsetof(struct block, end)) - pool;
	g_autofree struct block *block = NULL;

	if (size < needed || size > BLOCK_SIZE_MAX)
		return found;
	block = g_malloc(size);
	for (unsigned int i = 0; pool && i < BLOCKS_MAX; i++, pool = block->next) {
		if (!memory_read(search->lua->memory, block, pool, size))
			break;
		for (size_t at = 0; at + needed <= MIN(block->last - pool, size); at += WORD) {
			const uint8_t *bytes = (uint8_t *)block + at;
			const uint8_t *links = bytes + request_main_offset(search);
			uint64_t address = pool + at;

			if ((uint32_t)lj_load(bytes) != NGINX_REQUEST_SIGNATURE ||
			    lj_load(links + AFTER_MAIN_PARENT) != parent)
				continue;
			if (waiter_of(search, links) == context)
				g_array_append_val(found, address);
			if (found->len == FOUND_MAX)
				return found;
			at += needed - WORD;
		}
	}
	return found;
}
