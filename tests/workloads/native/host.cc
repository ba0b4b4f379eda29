// SPDX-License-Identifier: GPL-2.0-only
// An embedder in C++, on a thread of its own. It works for itself, and then for Lua, for ever.
#include <lua.hpp>
#include <pthread.h>

#define KEPT __attribute__((noipa))

namespace engine
{
volatile unsigned int sink;

template <typename Number> struct World {
	static KEPT void step(Number turns)
	{
		for (Number i = 0; i < turns; i++)
			sink = sink + i;
	}
};

static int collide(lua_State *)
{
	World<long>::step(300000);
	return 0;
}

static KEPT void render()
{
	World<int>::step(300000);
}

static void *run(void *)
{
	lua_State *L = luaL_newstate();

	luaL_openlibs(L);
	lua_register(L, "collide", collide);
	luaL_loadbuffer(L, "collide()", 9, "=update");
	for (;;) {
		render();
		lua_pushvalue(L, -1);
		lua_call(L, 0, 0);
	}
}
} // namespace engine

int main()
{
	pthread_t thread;

	pthread_create(&thread, nullptr, engine::run, nullptr);
	pthread_join(thread, nullptr);
}
