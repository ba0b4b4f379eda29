// SPDX-License-Identifier: GPL-2.0-only
/*
 * The recorder sees one round of a loop. loop_unroll() in lj_opt_loop.c then feeds that IR through
 * the optimiser again to make the body, and whatever does not change between rounds drops out. So
 * the body is in the same order, with gaps, and is matched to the first round by how alike each
 * two instructions and their operands are. Its snapshots are copies too, and keep the match narrow.
 */
#include "runtime/luajit/recorder/recorder.h"

#define SIMILARITY_DEPTH 3
#define ALIKE 64

struct rounds {
	const struct ir *ir;
	GArray *body; /* of references */
};

/* The optimiser puts the later operand first, and so may turn a < b into b > a. */
static bool is_same_operation(enum ir_opcode a, enum ir_opcode b)
{
	return a == b || (a < IR_EQ && a == IR_MIRRORED(b));
}

/*
 * Scores from -ALIKE to ALIKE how much an instruction of the body looks like one of the first
 * round, by their opcodes and, down to @depth, their operands.
 */
static int similarity(const struct ir *ir, uint32_t copy, uint32_t original, int depth)
{
	const ir_set swappable = IR_COMPARISONS | IR_RANGE(IR_BAND, IR_BXOR) | IR_SET(IR_ADD) |
				 IR_SET(IR_MUL) | IR_SET(IR_ADDOV);
	const struct ir_instruction *a = ir_at(ir, copy), *b = ir_at(ir, original);
	int operands;

	/* A value marked PHI changes with each round, so sharing it is weaker evidence. */
	if (copy == original)
		return original > IR_FIRST && b->is_phi ? ALIKE / 2 : ALIKE;
	if (copy <= IR_FIRST || original <= IR_FIRST)
		return -ALIKE;
	/* What the first round loaded, the body may get from the round before. */
	if (copy < ir->loop)
		return a->is_phi ? ALIKE / 2 : 0;
	if (!is_same_operation(a->opcode, b->opcode))
		return 0;
	if (!depth)
		return ALIKE / 2;
	operands = similarity(ir, a->left, b->left, depth - 1) +
		   similarity(ir, a->right, b->right, depth - 1);
	if (IR_IN(a->opcode, swappable) && a->right > IR_FIRST) {
		int swapped = similarity(ir, a->left, b->right, depth - 1) +
			      similarity(ir, a->right, b->left, depth - 1);

		operands = MAX(operands, swapped);
	}
	return ALIKE / 2 + operands / 4;
}

/* In place of a slot's load, the body may convert the value that the round before left there. */
static bool converts_slot(const struct ir *ir, const struct ir_instruction *conversion,
			  const struct ir_instruction *load)
{
	const struct ir_snapshot *end = &ir->snapshots[ir_at(ir, ir->loop)->snapshot];

	if (conversion->opcode != IR_CONV || load->opcode != IR_SLOAD ||
	    conversion->type != load->type)
		return false;
	for (unsigned int i = 0; i < end->slot_count; i++)
		if (end->slots[i].slot == load->left)
			return end->slots[i].ref == conversion->left;
	return false;
}

static int weigh(void *context, int row, int column)
{
	const struct rounds *rounds = context;
	const struct ir *ir = rounds->ir;
	uint32_t copy = g_array_index(rounds->body, uint32_t, row), original = IR_FIRST + column;
	const struct ir_instruction *a = ir_at(ir, copy), *b = ir_at(ir, original);
	int weight = 2 * ALIKE;

	if (!is_same_operation(a->opcode, b->opcode))
		return converts_slot(ir, a, b) ? 4 * ALIKE : 0;
	if (a->type == b->type)
		weight += ALIKE;
	if (ir_same_position(&ir->snapshots[a->snapshot].position,
			     &ir->snapshots[b->snapshot].position))
		weight += ALIKE;
	return MAX(weight + 2 * similarity(ir, copy, original, SIMILARITY_DEPTH), 1);
}

/*
 * The body's instructions between two snapshots come from between those snapshots' originals. A
 * position may come more than once, so a band starts at the first that can be meant and ends at
 * the last.
 */
static void set_bands(const struct ir *ir, const GArray *body, struct align_row *rows)
{
	int first = ir_at(ir, ir->loop)->snapshot, original = 0, copy = first;
	const struct ir_snapshot *snapshots = ir->snapshots;

	for (guint i = 0; i < body->len; i++) {
		while (copy < ir_at(ir, g_array_index(body, uint32_t, i))->snapshot) {
			int next = original + 1;

			copy++;
			while (next < first && !ir_same_position(&snapshots[next].position,
								 &snapshots[copy].position))
				next++;
			if (next < first)
				original = next;
		}
		rows[i].low = (int)snapshots[original].ref - IR_FIRST;
	}
	original = first;
	copy = (int)ir->snapshot_count - 1;
	for (guint i = body->len; i--;) {
		while (copy > ir_at(ir, g_array_index(body, uint32_t, i))->snapshot) {
			int next = original - 1;

			while (next > 0 && !ir_same_position(&snapshots[next].position,
							     &snapshots[copy].position))
				next--;
			if (next > 0)
				original = next;
			copy--;
		}
		rows[i].high = (int)snapshots[original].ref - IR_FIRST;
	}
}

void place_loop_body(const struct ir *ir, struct origins *origins)
{
	const ir_set not_copied =
		IR_SET(IR_NOP) | IR_SET(IR_LOOP) | IR_SET(IR_PHI) | IR_SET(IR_RENAME);
	g_autoptr(GArray) body = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	g_autofree struct align_row *rows = g_new(struct align_row, ir->end - ir->loop);
	struct rounds rounds = { ir, body };
	struct origin origin = origins->tail;

	for (uint32_t ref = ir->loop; ref < ir->end; ref++)
		if (!IR_IN(ir_at(ir, ref)->opcode, not_copied))
			g_array_append_val(body, ref);
	set_bands(ir, body, rows);
	align(rows, (int)body->len, (int)ir->loop - IR_FIRST, weigh, &rounds);
	/* One with no original is a conversion or the like, made for the instruction after it. */
	for (guint i = body->len; i--;) {
		if (rows[i].match != ALIGN_UNMATCHED)
			origin = origins->of[rows[i].match];
		else
			origin.certainty = MIN(origin.certainty, ORIGIN_BY_ORDER);
		*origin_at(origins, g_array_index(body, uint32_t, i)) = origin;
	}
}
