// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads the keyboard and the mouse, passes each event to whatever uses it, and draws the bar of
 * keys.
 */
#include "screen/screen.h"

#include <curses.h>

#define DELETE 127
#define WHEEL_LINES 3
#define MAX_TYPED_BYTES 1000

void keys_add_button(struct screen *screen, struct area area, int key)
{
	g_array_append_vals(screen->buttons, &(struct button){ area, key }, 1);
}

static void arrange_lists(struct screen *screen)
{
	for (struct list **list = screen->page->lists; *list; list++)
		list_arrange(*list, screen->search->str);
}

/* Maps the alternatives for a key, such as j for Down, to one code. */
static int usual_key(int key, bool typing)
{
	static const int vi_keys[] = {
		['k'] = KEY_UP, ['j'] = KEY_DOWN, ['g'] = KEY_HOME, ['G'] = KEY_END
	};

	if (key == '\n' || key == KEY_ENTER || (key == ' ' && !typing))
		return KEY_RETURN;
	if (key == DELETE || key == '\b' || key == KEY_BACKSPACE)
		return typing ? KEY_BACKSPACE : KEY_ESCAPE;
	if (typing || key >= (int)G_N_ELEMENTS(vi_keys))
		return key;
	return vi_keys[key] ?: key;
}

static void press(struct screen *screen, int key)
{
	struct page *page = screen->page;
	/* Esc clears the filter before it does anything else. */
	bool for_page = key != KEY_ESCAPE || !screen->search->len;

	if (for_page && page->key && page->key(screen, key))
		return;
	if (focused_list(screen) && list_key(focused_list(screen), key))
		return;
	if (page->pager && pager_key(page->pager, key))
		return;
	for (const struct binding *binding = bindings; binding->help; binding++)
		for (size_t i = 0; i < G_N_ELEMENTS(binding->keys); i++)
			if (key && binding->keys[i] == key)
				binding->run(screen, key);
}

static void press_while_typing(struct screen *screen, int key)
{
	GString *text = screen->typing;
	bool is_answer = text == screen->answer;

	if (key == KEY_BACKSPACE) {
		if (text->len)
			g_string_truncate(text,
					  g_utf8_prev_char(text->str + text->len) - text->str);
	} else if (key == KEY_RETURN || (is_answer && key == KEY_ESCAPE)) {
		screen->typing = NULL;
		if (is_answer && key == KEY_RETURN && text->len)
			screen->question->answered(screen, text->str);
	} else if (!is_answer) {
		press(screen, key);
	}
}

/* A click moves the cursor. A second click on the row, or any in a list that narrows, is Enter. */
static void click_row(struct screen *screen, int focus, int y)
{
	struct list *list = screen->page->lists[focus];
	int index = list->top + y - list->body.y;
	bool again = screen->page->focus == focus && list->cursor == index;

	if (index >= (int)list->rows->len)
		return;
	screen->page->focus = focus;
	list_move_to(list, index);
	if (again || list->picked)
		press(screen, KEY_RETURN);
}

static void click(struct screen *screen, int y, int x)
{
	struct page *page = screen->page;

	screen->typing = NULL;
	for_each_item(const struct button, button, screen->buttons) {
		if (area_holds(button->area, y, x)) {
			press(screen, button->key);
			return;
		}
	}
	if (page->click && page->click(screen, y, x))
		return;
	for (int i = 0; page->lists[i]; i++) {
		if (area_holds(page->lists[i]->body, y, x)) {
			click_row(screen, i, y);
			return;
		}
		list_sort_at(page->lists[i], y, x);
	}
}

static void turn_wheel(struct screen *screen, const MEVENT *event)
{
	struct page *page = screen->page;

	for (int i = 0; page->lists[i]; i++)
		if (area_holds(page->lists[i]->body, event->y, event->x))
			page->focus = i;
	for (int i = 0; i < WHEEL_LINES; i++)
		press(screen, event->bstate & BUTTON4_PRESSED ? KEY_UP : KEY_DOWN);
}

static void use_mouse(struct screen *screen)
{
	MEVENT event;

	/* Curses hands over a press and its release at once, newest first. */
	while (getmouse(&event) == OK) {
		if (!(event.bstate & (BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED)))
			continue;
		g_clear_pointer(&screen->message, g_free);
		if (event.bstate & BUTTON1_PRESSED)
			click(screen, event.y, event.x);
		else
			turn_wheel(screen, &event);
		return;
	}
}

/*
 * After Esc, swallows a CSI sequence that curses does not know, whose bytes would otherwise act as
 * keys. Such a sequence is "[", bytes from 0x20 to 0x3f, and one final byte.
 */
static bool skip_unknown_sequence(void)
{
	int next = getch();

	if (next != '[') {
		if (next != ERR)
			ungetch(next);
		return false;
	}
	do
		next = getch();
	while (next >= ' ' && next < '@');
	return true;
}

bool keys_read(struct screen *screen)
{
	wint_t key;
	int kind = get_wch(&key);
	bool character = kind == OK;

	if (kind == ERR)
		return false;
	if (character && key == KEY_ESCAPE && skip_unknown_sequence())
		return true;
	if (!character && key == KEY_RESIZE) {
		screen->stale = true;
	} else if (!character && key == KEY_MOUSE) {
		use_mouse(screen);
	} else if (character && screen->typing && g_unichar_isprint(key)) {
		if (screen->typing->len < MAX_TYPED_BYTES)
			g_string_append_unichar(screen->typing, key);
	} else if (!character || key <= DELETE) {
		g_clear_pointer(&screen->message, g_free);
		if (screen->typing)
			press_while_typing(screen, usual_key(key, true));
		else
			press(screen, usual_key(key, false));
	}
	arrange_lists(screen);
	return true;
}

static const char *bar_label(const struct screen *screen, const struct binding *binding, int rank)
{
	return binding->label && binding->rank <= rank ? binding->label(screen) : NULL;
}

static int bar_width(const struct screen *screen, int rank)
{
	int width = 0;

	for (const struct binding *binding = bindings; binding->help; binding++)
		if (bar_label(screen, binding, rank))
			width += pen_measure(binding->name) + pen_measure(binding->label(screen)) +
				 3;
	return width;
}

static void draw_key(struct screen *screen, struct pen *pen, const char *name, const char *label,
		     int key)
{
	struct pen button = pen_cut(pen, pen_measure(name) + pen_measure(label) + 3);

	keys_add_button(screen, pen_area(&button), key);
	pen_format(&button, ROLE_KEY, " %s", name);
	pen_format(&button, ROLE_KEY_LABEL, " %s ", label);
}

void keys_draw_bar(struct screen *screen, struct pen pen)
{
	int rank = 0;

	if (screen->typing) {
		draw_key(screen, &pen, "Enter", "Done", 0);
		draw_key(screen, &pen, "Esc", screen->typing == screen->search ? "Clear" : "Cancel",
			 KEY_ESCAPE);
	} else {
		for (const struct binding *binding = bindings; binding->help; binding++)
			if (binding->rank > rank &&
			    bar_width(screen, binding->rank) <= pen_room(&pen))
				rank = binding->rank;
		for (const struct binding *binding = bindings; binding->help; binding++)
			if (bar_label(screen, binding, rank))
				draw_key(screen, &pen, binding->name, binding->label(screen),
					 binding->keys[0]);
	}
	pen_repeat(&pen, ROLE_KEY_LABEL, " ", pen_room(&pen));
}
