/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The screen shows one page at a time, between a header and a bar of keys. A page computes its
 * tables in update(), when the figures change, and draw() only draws them, so that keys are quick.
 *
 * A new view needs no page: it appears under More. To add a page of its own, write one file in
 * pages/; tree.c is a short example. Define a struct list and a struct page, whose update() gives
 * the list a table with screen_fill(). Declare the page below. Then put it in tabs[] in screen.c,
 * whose places are those of TAB_KEYS, or open it with screen_show() from a key in bindings.c.
 */
#ifndef SCREEN_SCREEN_H
#define SCREEN_SCREEN_H

#include "screen/list.h"
#include "screen/watch.h"

#define PAGE_MAX_LISTS 4
#define KEY_ESCAPE 27
#define KEY_RETURN '\r'

/* Any member may be left out. Without draw(), the page is its one list. */
struct page {
	const char *tab;
	const char *view; /* the registered view that it draws, if any: its needs are supplied */
	bool (*offered)(const struct screen *screen);
	const char *absent; /* why it is not offered */
	bool needs_samples; /* without samples, the screen says why in its place */
	bool searched;	    /* the page itself uses the text typed after / */

	void (*update)(struct screen *screen);
	void (*release)(void); /* frees what update() made, the lists' tables aside */
	void (*draw)(struct screen *screen, struct area area);

	/* These get an event before the bindings do, and return true if they used it. */
	bool (*key)(struct screen *screen, int key);
	bool (*click)(struct screen *screen, int y, int x);
	const char *verb; /* what Enter does, if no list says */

	struct list *lists[PAGE_MAX_LISTS + 1]; /* in the order that Tab visits them */
	int focus;
	bool zoomed; /* Esc has somewhere to go back to within the page */
	struct pager *pager;
};

extern struct page overview_page, tree_page, flame_page, heap_page, processes_page, jit_page,
	routes_page, stalls_page, latency_page, menu_page, timeline_page, function_page,
	threads_page, fibers_page, output_page, help_page;

/* The pages that these keys lead to. */
#define TAB_COUNT 11
#define TAB_KEYS "12345678l90"
extern struct page *const tabs[TAB_COUNT];

/* What the user has narrowed the figures to. */
struct picks {
	unsigned int states;
	uint64_t zone; /* the id of its row, or 0 */
	char *zone_name;
	char *route, *fiber;
	uint32_t pid, tid;
};

bool picks_are_made(const struct picks *picks);
void picks_clear(struct picks *picks);

/* Asks for a line of text in the status line. */
struct question {
	const char *prompt;
	void (*answered)(struct screen *screen, const char *answer);
};

struct screen {
	struct watch *watch;
	const struct profile *profile; /* the one shown */
	uint32_t timed_from_ms;	       /* as in struct watch, for the profile shown */
	uint32_t back_ms;	       /* how far the window has been moved into the past */
	struct picks picks;
	const struct selection *selection;
	GPtrArray *selections;
	uint64_t comparable; /* what the selection is a share of: it leaves out unread routes */
	struct vitals vitals;
	GError *refusal; /* why what the page needs could not be started */

	struct page *tab;  /* the tab that is lit in the header */
	struct page *page; /* the tab, or a page opened over it */
	GString *search;
	GString *answer; /* to the question */
	GString *typing; /* search or answer, while keys go there; or NULL */
	const struct question *question;
	char *source_dir; /* the last that was typed */
	GRegex *within;	  /* the functions whose calls the stalls are, or NULL */
	char *message;	  /* shown until the next key */
	GArray *buttons;
	guint timer;
	bool stale, done;
};

/* Returns when the user quits. Fails if the session ends without having found a VM. */
bool screen_run(struct watch *watch, GError **error);

void screen_show_tab(struct screen *screen, struct page *tab);
/* Opens @page over the tab, to which Esc returns. */
void screen_show(struct screen *screen, struct page *page);

/* The view whose profile the page shows, or NULL. A page that is opened over a tab has the tab's. */
const struct view *screen_view(const struct screen *screen);

/* Shows a message until the next key. The function takes over @message. */
void screen_set_message(struct screen *screen, char *message);
#define screen_say(screen, ...) screen_set_message(screen, g_strdup_printf(__VA_ARGS__))

/* Frees all that was computed from the profile. It is computed again before the next drawing. */
void screen_release(struct screen *screen);

/* For update(): makes a selection, or gives a list its table. Both last until screen_release(). */
const struct selection *screen_select(struct screen *screen, const struct filter *filter);
void screen_fill(struct screen *screen, struct list *list, struct table *table);

/*
 * The present selection without the picked state, over the last @length_ms, or all timed samples
 * for 0.
 */
const struct selection *screen_history(struct screen *screen, uint32_t length_ms);

/* Such as "state N, zone physics", or ""; and why there are no samples. The caller frees both. */
char *screen_narrowing(const struct screen *screen);
char *screen_why_empty(const struct screen *screen);

static inline struct list *focused_list(const struct screen *screen)
{
	return screen->page->lists[screen->page->focus];
}

static inline void screen_draw_list(struct screen *screen, struct list *list, struct area area)
{
	list_draw(list, screen, area, list == focused_list(screen));
}

static inline bool page_offered(const struct screen *screen, const struct page *page)
{
	return !page->offered || page->offered(screen);
}

/* Opens the page of a function in the profile shown, or of the one that is a row's subject. */
void function_open(struct screen *screen, uint32_t function);
void function_open_row(struct screen *screen, const struct row *row);
/* Has that page read its source again. */
void function_reload(void);

/* The key that opens the function under the flame graph's cursor, and its label. */
void flame_open_function(struct screen *screen, int key);
const char *flame_function_label(const struct screen *screen);

/* pages/routes.c: for lists of routes_table(). Picking the route that is picked lets go of it. */
bool route_is_picked(const struct screen *screen, const struct row *row);
void route_pick(struct screen *screen, const struct row *row);
struct table *routes_to_pick(struct screen *screen);

/* pages/fibers.c: the same for fibers_table(). */
bool fiber_is_picked(const struct screen *screen, const struct row *row);
void fiber_pick(struct screen *screen, const struct row *row);
struct table *fibers_to_pick(struct screen *screen);

/* pages/views.c: says from when a page has data, if it was started late. Takes lines off @area. */
void draw_since(const struct screen *screen, struct area *area, const char *what, uint32_t from_ms);

/* frame.c: draws the header, the tabs, the status line and the bar of keys, and the page within. */
void frame_draw(struct screen *screen, struct area area);

/* keys.c and bindings.c: one table drives the keys, the bar that names them and the help. */

struct binding {
	int keys[TAB_COUNT];
	const char *name;  /* of the first key, for the bar */
	const char *names; /* of all, for the help */
	const char *help;
	void (*run)(struct screen *screen, int key);
	/* Optional: gives its word for the bar, or NULL where the key does nothing. */
	const char *(*label)(const struct screen *screen);
	int rank; /* on a narrow bar, the highest ranks are left out first */
};

/* The last binding is empty. */
extern const struct binding bindings[];

/* A place where a click stands for a key. */
struct button {
	struct area area;
	int key;
};

void keys_add_button(struct screen *screen, struct area area, int key);

/* Acts on one event, if one is waiting. */
bool keys_read(struct screen *screen);

void keys_draw_bar(struct screen *screen, struct pen pen);

/* terminal.c: takes over the terminal, and gives it back as it was however vmtop ends. */

/* Whether standard output is a terminal at which someone can watch and type. */
bool terminal_present(void);

/* Fails if the terminal cannot show the screen. Changes nothing. */
bool terminal_check(GError **error);

/* Starts curses, and returns the descriptor on which keys arrive. */
int terminal_open(void);
void terminal_close(void);

/* Tells curses the terminal's present size. */
void terminal_resized(void);

/* pages/output.c: a launched command's last lines, without colours. Free them with g_strfreev(). */
char **output_lines(const struct session *session);

/* pages/states.c: the pane of states, with a share, a bar and a history for each. */

extern struct list states_list;

void states_update(struct screen *screen);
void states_release(void);
int states_height(const struct screen *screen);
void states_draw(struct screen *screen, struct area area);

/* One line that says which colour is which state. */
void states_draw_legend(const struct screen *screen, struct pen pen);

/* pages/modules.c: the share of each source file. A row's subject is one of its functions. */
struct table *modules_table(const struct selection *selection);

/* pages/listing.c: a function's source, joined with the table of its lines. */

struct listing {
	char **lines; /* the whole file, as read */
	unsigned int count;
	char *problem; /* why the file could not be read, or NULL */
};

/* Replaces what the listing held. */
void listing_load(struct listing *listing, const struct profile *profile,
		  const struct function *function, const char *source_dir);

/* The sampled lines of @function, with the lines around them. Sets @hottest to a row's index. */
struct table *listing_table(const struct listing *listing, const struct selection *selection,
			    uint32_t function, int *hottest);

/* Whether a line of that table has UNCERTAIN_MARK. */
bool listing_has_marks(const struct table *table);

#endif
