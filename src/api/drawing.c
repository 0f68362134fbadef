/* coord.tree: a subtree drawn for a person. */
#include "postgres.h"

#include "api/door.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "tree/tree.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#define PREVIEW_CHARACTERS 60

/* A larger value is not fetched. */
#define PREVIEW_MAX_BYTES 65536

typedef struct Strokes
{
	const char *branch;
	const char *last_branch;
	const char *trunk;
} Strokes;

typedef struct Drawing
{
	FunctionCallInfo fcinfo;
	Caller			*caller;
	const Strokes	*strokes;
} Drawing;

typedef struct Twig
{
	char *label;
	char *path; /* NULL if it has no children */
} Twig;

typedef struct Twigs
{
	const Caller *caller;
	MemoryContext context;
	List		 *twigs;
} Twigs;

static const Strokes unicode_strokes = {"├── ", "└── ", "│   "};
static const Strokes ascii_strokes = {"|-- ", "`-- ", "|   "};

PG_FUNCTION_INFO_V1(coord_tree);

static void
append_preview(StringInfo label, const Blob *data)
{
	size_t length = blob_length(data);
	text  *value = length <= PREVIEW_MAX_BYTES ? data_as_text(data, NULL) : NULL;
	char  *whole;
	int	   shown;

	if (value == NULL)
	{
		appendStringInfo(label, " = <%zu bytes>", length);
		return;
	}
	whole = text_to_cstring(value);
	shown = pg_mbcharcliplen(whole, (int) strlen(whole), PREVIEW_CHARACTERS);
	appendStringInfoString(label, " = ");

	/* A line for each node, whatever the value holds. */
	for (int i = 0; i < shown; i++)
		appendStringInfoChar(label, (char) ((unsigned char) whole[i] < ' ' ? ' ' : whole[i]));
	if (whole[shown] != '\0')
		appendStringInfoString(label, "...");
}

static char *
label_of(const TreeNode *node, const char *name)
{
	StringInfoData label;

	initStringInfo(&label);
	appendStringInfoString(&label, name);
	if (blob_length(&node->data) > 0)
		append_preview(&label, &node->data);
	if (node->session != 0)
		appendStringInfo(&label, "  [session %lld]", (long long) node->session);
	else if (node->container)
		appendStringInfoString(&label, "  [container]");
	else if (node->ttl_ms != 0)
		appendStringInfo(&label, "  [ttl %.15g s]", (double) node->ttl_ms / 1000);
	return label.data;
}

static bool
gather_twig(const TreeNode *child, void *argument)
{
	Twigs		 *gathered = argument;
	const char	 *label;
	MemoryContext outer;
	Twig		 *twig;

	if (!acl_permits(child->acl, gathered->caller, PERMIT_READ))
		return true;
	label = label_of(child, path_name(child->path));

	outer = MemoryContextSwitchTo(gathered->context);
	twig = palloc(sizeof(Twig));
	*twig = (Twig){pstrdup(label), child->num_children > 0 ? pstrdup(child->path) : NULL};
	gathered->twigs = lappend(gathered->twigs, twig);
	MemoryContextSwitchTo(outer);
	return true;
}

static void
draw_line(const Drawing *drawing, const char *line)
{
	Datum value = CStringGetTextDatum(line);
	bool  isnull = false;

	rows_add(drawing->fcinfo, &value, &isnull);
}

static void
draw_children(const Drawing *drawing, const char *path, const char *indent)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_coord drawing", ALLOCSET_START_SMALL_SIZES);
	MemoryContext  outer = MemoryContextSwitchTo(context);
	Twigs		   gathered = {drawing->caller, context, NIL};
	const Strokes *strokes = drawing->strokes;
	TreeNode	   parent;
	ListCell	  *cell;

	check_stack_depth();
	raise_unless_ok(tree_children(drawing->caller, path, NULL, &parent, gather_twig, &gathered));
	foreach (cell, gathered.twigs)
	{
		const Twig *twig = lfirst(cell);
		bool		last = lnext(gathered.twigs, cell) == NULL;

		draw_line(drawing, psprintf("%s%s%s", indent, last ? strokes->last_branch : strokes->branch,
									twig->label));
		if (twig->path != NULL)
			draw_children(drawing, twig->path,
						  psprintf("%s%s", indent, last ? "    " : strokes->trunk));
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
}

/* coord.tree(path) */
Datum
coord_tree(PG_FUNCTION_ARGS)
{
	bool	 unicode = GetDatabaseEncoding() == PG_UTF8 && pg_get_client_encoding() == PG_UTF8;
	Drawing	 drawing = {fcinfo, sql_reader(), unicode ? &unicode_strokes : &ascii_strokes};
	char	*path = path_argument(fcinfo, 0);
	TreeNode top;

	rows_begin(fcinfo);
	drawing.caller->snapshot = store_snapshot();
	raise_unless_ok(tree_get(drawing.caller, path, PERMIT_READ, &top));
	draw_line(&drawing, label_of(&top, path));
	draw_children(&drawing, path, "");
	UnregisterSnapshot(drawing.caller->snapshot);
	return 0;
}
