// SPDX-License-Identifier: GPL-2.0-only
/* vmtop serve: samples all the time, for Prometheus and for systems that scrape pprof. */
#include "cmd/command.h"
#include "profile/source/stamp.h"
#include "serve/serve.h"

#include <signal.h>
#include <unistd.h>

#define UPDATE_INTERVAL_MS 1000

struct serve_options {
	struct invocation *call;
	const char *address, *token_file;
	struct access access;
};

struct server {
	struct session *session;
	struct profile *recent;	    /* the samples since the last update, so memory stays bounded */
	struct stall_watch *stalls; /* or NULL */
	struct endpoints endpoints;
};

static gboolean update_metrics(void *data)
{
	struct server *server = data;
	g_autoptr(profile_t) ended = server->recent;
	g_autoptr(selection_t) selection = NULL;

	/* Feed the new profile before letting go of the old, so that no sample is missed. */
	server->recent = profile_new();
	session_feed(server->session, server->recent);
	session_unfeed(server->session, ended);
	selection = selection_new(ended, server->endpoints.grouping);
	metrics_add(server->endpoints.metrics, selection);
	if (server->stalls)
		metrics_add_stalls(server->endpoints.metrics, ended,
				   stall_watch_update(server->stalls, ended));
	return G_SOURCE_CONTINUE;
}

/* This runs on the main loop, so whoever has read the line can stop vmtop in good order. */
static gboolean announce(void *url)
{
	fprintf(stderr, "vmtop: serving on %s\n", (char *)url);
	return G_SOURCE_REMOVE;
}

static bool serve(struct server *server, int listener, GError **error)
{
	g_autofree char *url = http_url(listener);
	struct MHD_Daemon *daemon;
	guint timer;
	bool ran;

	update_metrics(server);
	daemon = http_start(listener, &server->endpoints, error);
	if (!daemon)
		return false;
	g_idle_add_full(G_PRIORITY_HIGH, announce, url, NULL);
	timer = g_timeout_add(UPDATE_INTERVAL_MS, update_metrics, server);
	ran = session_run(server->session, error);
	g_source_remove(timer);
	g_idle_remove_by_data(url);
	captures_stop(server->endpoints.captures);
	http_stop(daemon);
	/* A service that is stopped before any VM has come along has not failed. */
	if (!ran && session_end(server->session) == SESSION_STOPPED)
		g_clear_error(error);
	return !*error;
}

static int open_listener(struct serve_options *options, GError **error)
{
	struct access *access = &options->access;
	int listener;

	if (options->token_file && !access_read_token(access, options->token_file, error))
		return -1;
	listener = http_listen(options->address, error);
	if (listener < 0 || http_is_local(listener) || options->token_file || access->is_open)
		return listener;
	close(listener);
	(void)misuse(
		error,
		"other machines can reach %s, and profiles show function names and paths: give --token-file FILE, or --open to answer anyone",
		options->address);
	return -1;
}

static bool run_server(struct serve_options *options, GError **error)
{
	/* It is static because the mutex and the condition in it then need no setting up. */
	static struct captures captures;
	struct invocation *call = options->call;
	int listener = open_listener(options, error);
	struct server server = {};
	bool served;

	if (listener < 0)
		return false;
	source_stamps_turn_off();
	call->session.audiences = true;
	call->session.counts_in_flight = true;
	server.session = captures.session = session_start(&call->session, error);
	if (!server.session) {
		close(listener);
		return false;
	}
	signal(SIGPIPE, SIG_IGN);
	server.recent = profile_new();
	server.stalls = stall_watch_new(server.session);
	server.endpoints =
		(struct endpoints){ metrics_new(), &captures, &call->filter, &options->access };
	session_feed(server.session, server.recent);
	served = serve(&server, listener, error);
	call->status = session_command_status(server.session);
	session_unfeed(server.session, server.recent);
	stall_watch_free(server.stalls);
	session_free(server.session);
	metrics_free(server.endpoints.metrics);
	profile_free(server.recent);
	return served;
}

enum {
	OPTION_LISTEN = 0x100,
	OPTION_ALLOW_USER,
	OPTION_ALLOW_GROUP,
	OPTION_TOKEN_FILE,
	OPTION_OPEN
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct serve_options *options = state->input;
	struct access *access = &options->access;
	g_autoptr(GError) error = NULL;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = &options->call->session;
		state->child_inputs[2] = &options->call->filter;
		break;
	case OPTION_LISTEN:
		options->address = arg;
		break;
	case OPTION_ALLOW_USER:
		access_allow_users(access, arg, &error);
		break;
	case OPTION_ALLOW_GROUP:
		access_allow_groups(access, arg, &error);
		break;
	case OPTION_TOKEN_FILE:
		option_once(state, "--token-file", arg);
		options->token_file = arg;
		break;
	case OPTION_OPEN:
		access->is_open = true;
		break;
	case ARGP_KEY_END:
		if (access->is_open && (options->token_file || access->users || access->groups))
			argp_error(
				state,
				"--open answers anyone in full: leave it out, or else --token-file, --allow-user and --allow-group");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	if (error)
		argp_error(state, "%s", error->message);
	return 0;
}

static const struct argp_option option_table[] = {
	{ "listen", OPTION_LISTEN, "ADDR",
	  .doc = "PORT, HOST:PORT or [HOST]:PORT (default " DEFAULT_ADDRESS ")" },
	{ "allow-user", OPTION_ALLOW_USER, "USERS",
	  .doc = "Show these local users every process. Others see only their own" },
	{ "allow-group", OPTION_ALLOW_GROUP, "GROUPS",
	  .doc = "Show every process to the local members of these groups" },
	{ "token-file", OPTION_TOKEN_FILE, "FILE",
	  .doc = "Show every process to a client that sends this file's bearer token" },
	{ "open", OPTION_OPEN, .doc = "Show every process to anyone who can connect" },
	{}
};

static bool run_serve(struct invocation *call, GError **error)
{
	static const struct argp_child children[] = { { &target_argp, .group = 1 },
						      { &sampling_argp, .group = 2 },
						      { &grouping_argp, .group = 3 },
						      {} };
	static const struct argp argp = {
		option_table, parse_option, "[TARGET]",
		"Serve /metrics and /debug/pprof/profile over HTTP. With no TARGET, cover every VM.",
		children
	};
	struct serve_options options = { call, DEFAULT_ADDRESS };
	bool served;

	command_parse(&argp, call, &options, &call->session.target);
	if (!target_given(&call->session.target))
		call->session.target.all = true;
	served = run_server(&options, error);
	access_clear(&options.access);
	return served;
}

static const struct command serve_command = { "serve", "Serve metrics and profiles over HTTP",
					      run_serve };
REGISTER(commands, serve_command);
