// SPDX-License-Identifier: GPL-2.0-only
/* vmtop serve: samples all the time, for Prometheus and for systems that scrape pprof. */
#include "cmd/command.h"
#include "serve/serve.h"

#include <signal.h>
#include <unistd.h>

#define UPDATE_INTERVAL_MS 1000

struct serve_options {
	struct session_options session;
	struct filter grouping;
	const char *address;
};

struct server {
	struct session *session;
	struct profile *recent; /* the samples since the last update, so memory stays bounded */
	struct endpoints endpoints;
};

static gboolean update_metrics(void *data)
{
	struct server *server = data;
	g_autoptr(profile_t) ended = server->recent;
	g_autoptr(selection_t) selection = NULL;

	/* Feed the new profile before letting go of the old, so that no sample is missed. */
	server->recent = profile_new();
	session_sync(server->session);
	session_feed(server->session, server->recent);
	session_unfeed(server->session, ended);
	selection = selection_new(ended, server->endpoints.grouping);
	metrics_add(server->endpoints.metrics, selection);
	return G_SOURCE_CONTINUE;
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
	fprintf(stderr, "vmtop: serving on %s\n", url);
	timer = g_timeout_add(UPDATE_INTERVAL_MS, update_metrics, server);
	ran = session_run(server->session, error);
	g_source_remove(timer);
	captures_stop(server->endpoints.captures);
	http_stop(daemon);
	/* A service that is stopped before any VM has come along has not failed. */
	if (!ran && session_end(server->session) == SESSION_STOPPED)
		g_clear_error(error);
	return !*error;
}

static int run_server(const struct serve_options *options)
{
	g_autoptr(GError) error = NULL;
	int listener = http_listen(options->address, &error), status;
	struct server server = {};

	if (listener < 0)
		return command_failed(error);
	server.session = session_start(&options->session, &error);
	if (!server.session) {
		close(listener);
		return command_failed(error);
	}
	signal(SIGPIPE, SIG_IGN);
	server.recent = profile_new();
	server.endpoints = (struct endpoints){ metrics_new(), captures_new(server.session),
					       &options->grouping };
	session_feed(server.session, server.recent);
	status = serve(&server, listener, &error) ? session_command_status(server.session) :
						    command_failed(error);
	session_unfeed(server.session, server.recent);
	session_free(server.session);
	captures_free(server.endpoints.captures);
	metrics_free(server.endpoints.metrics);
	profile_free(server.recent);
	return status;
}

enum {
	OPTION_LISTEN = 0x100
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct serve_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = &options->session;
		state->child_inputs[2] = &options->grouping;
		break;
	case OPTION_LISTEN:
		options->address = arg;
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option option_table[] = {
	{ "listen", OPTION_LISTEN, "ADDR",
	  .doc = "PORT, HOST:PORT or [HOST]:PORT (default " DEFAULT_ADDRESS ")" },
	{}
};

static int run_serve(int argc, char **argv)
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
	struct serve_options options = { .address = DEFAULT_ADDRESS };
	int status;

	command_parse(&argp, argc, argv, &options, &options.session.target);
	if (!target_given(&options.session.target))
		options.session.target.all = true;
	status = run_server(&options);
	filter_options_clear(&options.grouping);
	target_options_clear(&options.session.target);
	return status;
}

static const struct command serve_command = { "serve", "Serve metrics and profiles over HTTP",
					      run_serve };
REGISTER(commands, serve_command);
