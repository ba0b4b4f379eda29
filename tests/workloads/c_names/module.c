// SPDX-License-Identifier: GPL-2.0-only
/* A module for functions.lua, whose closures share C functions as those of real modules do. */
#include <lauxlib.h>

static int spin(lua_State *L, int rounds)
{
	for (volatile int i = 0; i < rounds; i++)
		;
	return 0;
}

static int pack(lua_State *L)
{
	return spin(L, 100001);
}

static int unpack(lua_State *L)
{
	return spin(L, 100002);
}

static int checksum(lua_State *L)
{
	return spin(L, 100003);
}

static int close_stream(lua_State *L)
{
	return spin(L, 100004);
}

static int open_file(lua_State *L)
{
	return spin(L, 100005);
}

static int open_socket(lua_State *L)
{
	return spin(L, 100006);
}

/* Calls the C function that is its upvalue, as all of cjson.safe's functions do. */
static int protect(lua_State *L)
{
	lua_pushvalue(L, lua_upvalueindex(1));
	lua_pcall(L, 0, 0, 0);
	return 0;
}

/* Does what a userdata in its upvalue says, as all the functions of a binding generator do. */
static int dispatch(lua_State *L)
{
	return spin(L, *(int *)lua_touserdata(L, lua_upvalueindex(1)));
}

static int new_binding(lua_State *L)
{
	*(int *)lua_newuserdata(L, sizeof(int)) = 100000;
	lua_pushcclosure(L, dispatch, 1);
	return 1;
}

static void set_protected(lua_State *L, const char *key, lua_CFunction function)
{
	lua_pushcfunction(L, function);
	lua_pushcclosure(L, protect, 1);
	lua_setfield(L, -2, key);
}

static void set_table(lua_State *L, const char *key, lua_CFunction open)
{
	lua_newtable(L);
	lua_pushcfunction(L, open);
	lua_setfield(L, -2, "open");
	lua_setfield(L, -2, key);
}

static int new_codec(lua_State *L)
{
	lua_newtable(L);
	set_protected(L, "encode", pack);
	set_protected(L, "decode", unpack);
	return 1;
}

static int new_stream(lua_State *L)
{
	lua_newuserdata(L, 1);
	luaL_getmetatable(L, "stream");
	lua_setmetatable(L, -2);
	return 1;
}

int luaopen_codec(lua_State *L);

int luaopen_codec(lua_State *L)
{
	static const luaL_Reg methods[] = { { "__gc", close_stream },
					    { "close", close_stream },
					    {} };
	static const luaL_Reg functions[] = { { "new", new_codec },
					      { "stream", new_stream },
					      { "bind", new_binding },
					      { "checksum", checksum },
					      {} };

	luaL_newmetatable(L, "stream");
	luaL_register(L, NULL, methods);
	lua_pushvalue(L, -1);
	lua_setfield(L, -2, "__index");

	new_codec(L);
	luaL_register(L, NULL, functions);
	new_binding(L);
	lua_setfield(L, -2, "draw");
	new_binding(L);
	lua_setfield(L, -2, "move");
	set_table(L, "file", open_file);
	set_table(L, "socket", open_socket);
	return 1;
}
