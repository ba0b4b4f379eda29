/* SPDX-License-Identifier: GPL-2.0-only */
/* The operations of a back end that samples nothing itself. A test adds its own drain(). */
#ifndef TESTS_FAKE_BACKEND_H
#define TESTS_FAKE_BACKEND_H

#include "sampler/sampler.h"

static inline struct sampler *fake_open(const struct sampler_request *request, GError **error)
{
	return g_memdup2(&(struct sampler){ .request = *request }, sizeof(struct sampler));
}

static inline void fake_close(struct sampler *sampler)
{
	g_free(sampler);
}

static inline bool fake_follow(struct sampler *sampler, struct process *process, GError **error)
{
	return true;
}

#endif
