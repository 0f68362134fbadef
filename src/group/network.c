/*
 * Balancing by maximum flows, and by dividing where they get stuck.
 *
 * Within a region of the network, at first all of it, partitions flow from members above the
 * average to members below it, along shortest paths so that few move. If that levels the region, it
 * is done. If not, what the overloaded vertices can still reach is at or above the average, the
 * rest is at or below it, and nothing can ever flow from the first part to the second: each is then
 * a region of its own.
 *
 * A partition passes from a cohort to a topic that the cohort has partitions of, and from a topic
 * to any subscriber. A flow goes in rounds, as in Dinic's algorithm: survey finds the shortest
 * paths, and drain uses them up.
 */
#include "postgres.h"

#include "group/network.h"

#define UNREACHED (-1)

/* A level that no cohort is above. */
#define ONLY_TOPICS PG_INT32_MAX

typedef struct Vertex
{
	int members; /* 0 for a topic */
	int load;	 /* a cohort's partitions, or a topic's unassigned ones */
	int region;	 /* where its region starts in Network.order */
	int depth;	 /* steps from the nearest vertex that has an excess */

	/* Its part of Network.links, and how far the search for paths has used that up. */
	int first_link;
	int end_link;
	int next_link;
} Vertex;

typedef struct Region
{
	int start;
	int end;
} Region;

typedef struct Network
{
	int		ntopics;
	Vertex *vertices; /* topics, then cohorts */
	Share **links;
	int	   *order; /* vertices, region by region */
	int	   *trail; /* room for a queue or a path of vertices */
} Network;

static inline bool
is_topic(const Network *network, int vertex)
{
	return vertex < network->ntopics;
}

/* What the vertex has beyond "level" for each member; negative if it has less. */
static inline int64
excess(const Vertex *vertex, int level)
{
	return vertex->load - (int64) vertex->members * level;
}

/* Where partitions can go from a vertex by one of its links, or -1. */
static inline int
follow(const Network *network, int from, const Share *link)
{
	int to;

	if (is_topic(network, from))
		to = network->ntopics + link->cohort;
	else if (link->count > 0)
		to = link->topic;
	else
		return -1;
	return network->vertices[to].region == network->vertices[from].region ? to : -1;
}

/*
 * Sets the depths from the vertices above "high", and returns whether one below "low" was reached.
 * A topic has no members, so it is above every level while it has unassigned partitions.
 */
static bool
survey(Network *network, Region region, int high, int low)
{
	int *queue = network->trail;
	int	 length = 0;
	bool found = false;

	for (int i = region.start; i < region.end; i++)
	{
		Vertex *vertex = &network->vertices[network->order[i]];

		vertex->next_link = vertex->first_link;
		vertex->depth = excess(vertex, high) > 0 ? 0 : UNREACHED;
		if (vertex->depth == 0)
			queue[length++] = network->order[i];
	}
	for (int head = 0; head < length; head++)
	{
		const Vertex *vertex = &network->vertices[queue[head]];

		found |= excess(vertex, low) < 0;
		for (int link = vertex->first_link; link < vertex->end_link; link++)
		{
			int to = follow(network, queue[head], network->links[link]);

			if (to >= 0 && network->vertices[to].depth == UNREACHED)
			{
				network->vertices[to].depth = vertex->depth + 1;
				queue[length++] = to;
			}
		}
	}
	return found;
}

static inline Share *
share_taken(const Network *network, int vertex)
{
	return network->links[network->vertices[vertex].next_link];
}

/*
 * Moves up to "amount" partitions along the path in the trail. A share shrinks where the path
 * leaves a cohort, and grows where it leaves a topic.
 */
static void
push(Network *network, int steps, int amount)
{
	const int *path = network->trail;

	for (int i = 0; i < steps; i++)
		if (!is_topic(network, path[i]))
			amount = Min(amount, share_taken(network, path[i])->count);
	for (int i = 0; i < steps; i++)
		share_taken(network, path[i])->count += is_topic(network, path[i]) ? amount : -amount;
	network->vertices[path[0]].load -= amount;
	network->vertices[path[steps]].load += amount;
}

/* Sends a vertex's excess down the surveyed depths until it is gone or every path is blocked. */
static void
drain(Network *network, int source, int high, int low)
{
	int *path = network->trail;
	int	 steps = 0;

	path[0] = source;
	while (excess(&network->vertices[source], high) > 0)
	{
		Vertex *vertex = &network->vertices[path[steps]];

		if (excess(vertex, low) < 0)
		{
			push(network, steps,
				 Min(excess(&network->vertices[source], high), -excess(vertex, low)));
			steps = 0;
		}
		else if (vertex->next_link < vertex->end_link)
		{
			int to = follow(network, path[steps], network->links[vertex->next_link]);

			if (to >= 0 && network->vertices[to].depth == vertex->depth + 1)
				path[++steps] = to;
			else
				vertex->next_link++;
		}
		else if (steps > 0)
			network->vertices[path[--steps]].next_link++;
		else
			break;
	}
}

/* Moves all that can be moved from members above "high" to members below "low". */
static void
flow(Network *network, Region region, int high, int low)
{
	while (survey(network, region, high, low))
		for (int i = region.start; i < region.end; i++)
			drain(network, network->order[i], high, low);
}

/* Puts the vertices that the last survey reached first, and returns where the others start. */
static int
divide(Network *network, Region region)
{
	int *order = network->order;
	int	 middle = region.start;

	for (int i = region.start; i < region.end; i++)
	{
		int vertex = order[i];

		if (network->vertices[vertex].depth != UNREACHED)
		{
			order[i] = order[middle];
			order[middle++] = vertex;
		}
	}
	for (int i = middle; i < region.end; i++)
		network->vertices[order[i]].region = middle;
	return middle;
}

/* Returns the start of the region's second part, or the region's own start if it is level. */
static int
level_region(Network *network, Region region)
{
	int members = 0;
	int load = 0;
	int low;
	int high;
	int middle;

	for (int i = region.start; i < region.end; i++)
	{
		members += network->vertices[network->order[i]].members;
		load += network->vertices[network->order[i]].load;
	}
	if (members == 0)
		return region.start;
	low = load / members;
	high = low + (load % members != 0);

	/* Unassigned partitions go first, since moving them disturbs nobody. */
	flow(network, region, ONLY_TOPICS, low);
	flow(network, region, ONLY_TOPICS, high);

	/* Those below "low" come first, so that nobody takes what it must then pass on to them. */
	flow(network, region, high, low);
	flow(network, region, high, high);
	middle = divide(network, region);
	if (middle > region.start)
		return middle;

	/* Nobody is above "high" any more, but some may still be below "low". */
	flow(network, region, low, low);
	for (int i = region.start; i < region.end; i++)
		if (excess(&network->vertices[network->order[i]], low) < 0)
			return divide(network, region);
	return region.start;
}

/* Gives each share a link from its topic and one from its cohort, and each cohort its load. */
static void
link_vertices(Network *network, int nvertices, Share *shares, int nshares)
{
	Vertex *topics = network->vertices;
	Vertex *cohorts = topics + network->ntopics;
	int		nlinks = 0;

	for (int i = 0; i < nshares; i++)
	{
		topics[shares[i].topic].end_link++;
		cohorts[shares[i].cohort].end_link++;
		cohorts[shares[i].cohort].load += shares[i].count;
	}
	for (int i = 0; i < nvertices; i++)
	{
		Vertex *vertex = &network->vertices[i];

		vertex->first_link = nlinks;
		nlinks += vertex->end_link;
		vertex->end_link = vertex->first_link;
	}
	for (int i = 0; i < nshares; i++)
	{
		network->links[topics[shares[i].topic].end_link++] = &shares[i];
		network->links[cohorts[shares[i].cohort].end_link++] = &shares[i];
	}
}

void
network_balance(const Roster *roster, const int *unassigned, Share *shares, int nshares)
{
	int		nvertices = roster->ntopics + roster->ncohorts;
	Network network = {.ntopics = roster->ntopics,
					   .vertices = palloc0(nvertices * sizeof(Vertex)),
					   .links = palloc(nshares * sizeof(Share *) * 2),
					   .order = palloc(nvertices * sizeof(int)),
					   .trail = palloc(nvertices * sizeof(int))};
	Region *pending = palloc((nvertices + 1) * sizeof(Region));
	int		npending = 0;

	link_vertices(&network, nvertices, shares, nshares);
	for (int i = 0; i < nvertices; i++)
	{
		Vertex *vertex = &network.vertices[i];

		network.order[i] = i;
		if (i >= roster->ntopics)
			vertex->members = roster->cohorts[i - roster->ntopics].nmembers;
		else if (vertex->end_link > vertex->first_link) /* somebody subscribes */
			vertex->load = unassigned[i];
	}

	pending[npending++] = (Region){0, nvertices};
	while (npending > 0)
	{
		Region region = pending[--npending];
		int	   middle = level_region(&network, region);

		if (middle > region.start)
		{
			pending[npending++] = (Region){region.start, middle};
			pending[npending++] = (Region){middle, region.end};
		}
	}

	pfree(pending);
	pfree(network.trail);
	pfree(network.order);
	pfree(network.links);
	pfree(network.vertices);
}
