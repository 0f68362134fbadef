#include "tree/path.h"

#include <stdint.h>
#include <string.h>

#define NOT_UTF8 UINT32_MAX

/* Decodes the character at *at and steps past it. */
static uint32_t
next_character(const unsigned char **at, const unsigned char *end)
{
	static const uint32_t least_of_length[] = {0, 0x80, 0x800, 0x10000};
	uint32_t			  code = *(*at)++;
	int					  more;

	if (code < 0x80)
		return code;
	if (code < 0xC0 || code > 0xF4)
		return NOT_UTF8;
	more = code < 0xE0 ? 1 : code < 0xF0 ? 2 : 3;
	code &= 0x3FU >> more;
	for (int i = 0; i < more; i++)
	{
		if (*at == end || (**at & 0xC0) != 0x80)
			return NOT_UTF8;
		code = code << 6 | (*(*at)++ & 0x3F);
	}
	return code < least_of_length[more] ? NOT_UTF8 : code;
}

static const char *
character_problem(uint32_t code)
{
	if (code == NOT_UTF8)
		return "A path must be valid UTF-8.";
	if (code <= 0x1F || (code >= 0x7F && code <= 0x9F))
		return "A path cannot hold control characters.";
	if ((code >= 0xD800 && code <= 0xF8FF) || code >= 0xFFF0)
		return "A path cannot hold characters from U+D800 to U+F8FF or above U+FFEF, such as emoji.";
	return NULL;
}

static const char *
name_problem(const unsigned char *name, const unsigned char *end)
{
	if (name == end)
		return "A path cannot end with \"/\" or hold \"//\".";
	if (end - name <= 2 && name[0] == '.' && end[-1] == '.')
		return "A path cannot hold the names \".\" and \"..\".";
	return NULL;
}

static const char *
find_problem(const char *path, size_t length, bool complete)
{
	const unsigned char *at = (const unsigned char *) path;
	const unsigned char *end = at + length;
	const unsigned char *name;

	if (length == 0 || path[0] != '/')
		return "A path must start with \"/\".";
	for (name = ++at; at < end;)
	{
		const char *problem;

		if (*at == '/')
		{
			problem = name_problem(name, at);
			name = ++at;
		}
		else
			problem = character_problem(next_character(&at, end));
		if (problem != NULL)
			return problem;
	}
	return complete && length > 1 ? name_problem(name, end) : NULL;
}

const char *
path_problem(const char *path, size_t length)
{
	return find_problem(path, length, true);
}

const char *
path_prefix_problem(const char *prefix, size_t length)
{
	return find_problem(prefix, length, false);
}

bool
path_is_root(const char *path)
{
	return path[1] == '\0';
}

int
path_depth(const char *path)
{
	int depth = 0;

	if (path_is_root(path))
		return 0;
	for (; *path != '\0'; path++)
		depth += *path == '/';
	return depth;
}

const char *
path_name(const char *path)
{
	return strrchr(path, '/') + 1;
}

size_t
path_parent_length(const char *path, size_t length)
{
	if (length == 1)
		return 0;
	while (path[--length] != '/')
		;
	return length == 0 ? 1 : length;
}

bool
path_within(const char *path, const char *top)
{
	size_t length = strlen(top);

	return path_is_root(top) ||
		   (strncmp(path, top, length) == 0 && (path[length] == '\0' || path[length] == '/'));
}

int
path_compare(const char *a, const char *b)
{
	int deeper = path_depth(a) - path_depth(b);

	return deeper != 0 ? deeper : strcmp(a, b);
}
