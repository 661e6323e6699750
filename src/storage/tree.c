/*
 * tree.c
 *	  Writing and searching static btrees.
 *
 * node:		NodeHeader, the items, their offsets
 * inner item:	Downlink, the separator
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "storage/payload.h"
#include "storage/tree.h"

typedef struct NodeHeader
{
	int64 first_item;
	uint32 nitems;
	uint32 offsets_at;
} NodeHeader;

typedef struct Downlink
{
	uint32 page;
	uint32 size; /* with the separator */
} Downlink;

/* A node takes another page rather than leave more than this part of its pages unused. */
#define MAX_WASTE 8

/*
 * A writer makes one level at a time: the leaves, and then each level from the downlinks of the
 * last.
 */
struct HmTreeWriter
{
	HmPageWriter *pages;
	HmPageKind kind;
	HmMakeSeparator separate;
	void *arg;
	HmTree tree;

	StringInfoData node;
	int nitems;
	int64 first_item;
	uint32 offsets[HM_MAX_NODE_ITEMS];

	StringInfoData downlinks; /* the items of the level above */
	int64 ndownlinks;
};

static void
start_node(HmTreeWriter *writer)
{
	resetStringInfo(&writer->node);
	appendStringInfoSpaces(&writer->node, sizeof(NodeHeader));
	writer->nitems = 0;
}

HmTreeWriter *
hm_tree_writer_begin(HmPageWriter *pages, HmPageKind kind, HmMakeSeparator separate, void *arg)
{
	HmTreeWriter *writer = palloc(sizeof(HmTreeWriter));

	writer->pages = pages;
	writer->kind = kind;
	writer->separate = separate;
	writer->arg = arg;
	writer->tree = (HmTree){.first = hm_page_writer_count(pages)};
	writer->first_item = writer->ndownlinks = 0;
	initStringInfo(&writer->node);
	initStringInfo(&writer->downlinks);
	start_node(writer);
	return writer;
}

static void
add_downlink(HmTreeWriter *writer, uint32 page, char *last)
{
	int at = writer->downlinks.len;

	if (writer->kind == HM_PAGE_INNER)
		appendBinaryStringInfo(&writer->downlinks, last, (int) ((Downlink *) last)->size);
	else
	{
		appendStringInfoSpaces(&writer->downlinks, sizeof(Downlink));
		writer->separate(last, &writer->downlinks, writer->arg);
	}
	*(Downlink *) (writer->downlinks.data + at) = (Downlink){page, writer->downlinks.len - at};
	writer->ndownlinks++;
}

static void
write_node(HmTreeWriter *writer)
{
	StringInfo node = &writer->node;

	*(NodeHeader *) node->data = (NodeHeader){writer->first_item, writer->nitems, node->len};
	appendBinaryStringInfo(node, (char *) writer->offsets, (int) sizeof(uint32) * writer->nitems);
	writer->tree.root = hm_page_writer_add(writer->pages, writer->kind, node->data, node->len);
	if (writer->separate != NULL)
		add_downlink(writer, writer->tree.root, node->data + writer->offsets[writer->nitems - 1]);
	writer->first_item += writer->nitems;
	start_node(writer);
}

/* Should an item of this size start a new node? */
static bool
is_full(const HmTreeWriter *writer, Size item_size)
{
	Size used = writer->node.len + writer->nitems * sizeof(uint32);
	Size room = hm_pages_for(used) * HM_PAGE_BYTES;

	/* Without two items in each inner node, the levels would never narrow to a root. */
	if (writer->nitems < (writer->kind == HM_PAGE_INNER ? 2 : 1))
		return false;
	if (writer->nitems == HM_MAX_NODE_ITEMS || item_size > MAX_WASTE * HM_PAGE_BYTES)
		return true;
	return used + MAXALIGN(item_size) + sizeof(uint32) > room && room - used <= room / MAX_WASTE;
}

StringInfo
hm_tree_writer_add(HmTreeWriter *writer, Size size)
{
	if (is_full(writer, size))
		write_node(writer);
	Assert(writer->node.len == MAXALIGN(writer->node.len));
	writer->offsets[writer->nitems++] = writer->node.len;
	return &writer->node;
}

void
hm_tree_writer_add_leaf(HmTreeWriter *writer, const char *data, Size size, char *last)
{
	writer->tree.root = hm_page_writer_add(writer->pages, writer->kind, data, size);
	add_downlink(writer, writer->tree.root, last);
}

ItemPointerData
hm_tree_writer_place(const HmTreeWriter *writer)
{
	ItemPointerData place;

	ItemPointerSet(&place, hm_page_writer_count(writer->pages), writer->nitems);
	return place;
}

Size
hm_tree_writer_size(const HmTreeWriter *writer)
{
	return writer->downlinks.len;
}

static void
write_level_above(HmTreeWriter *writer)
{
	StringInfoData items = writer->downlinks;

	initStringInfo(&writer->downlinks);
	writer->ndownlinks = writer->first_item = 0;
	writer->kind = HM_PAGE_INNER;
	for (char *item = items.data; item < items.data + items.len; item += ((Downlink *) item)->size)
	{
		int size = (int) ((Downlink *) item)->size;

		appendBinaryStringInfo(hm_tree_writer_add(writer, size), item, size);
	}
	write_node(writer);
	writer->tree.height++;
	pfree(items.data);
}

HmTree
hm_tree_writer_end(HmTreeWriter *writer)
{
	HmTree tree;

	if (writer->nitems > 0)
		write_node(writer);
	writer->tree.end = hm_page_writer_count(writer->pages);
	while (writer->ndownlinks > 1)
		write_level_above(writer);
	tree = writer->tree;
	pfree(writer->node.data);
	pfree(writer->downlinks.data);
	pfree(writer);
	return tree;
}

Size
hm_tree_node_bytes(Size largest_item)
{
	if (largest_item + sizeof(uint32) <= HM_PAGE_BYTES / MAX_WASTE)
		return BLCKSZ;
	return largest_item + (Size) MAX_WASTE * BLCKSZ;
}

static Size
size_of(const NodeHeader *header)
{
	return header->offsets_at + header->nitems * sizeof(uint32);
}

bool
hm_tree_node_is_one_page(const HmStore *store, const HmPages *pages, uint32 page)
{
	NodeHeader header;

	hm_pages_read(store, pages, page, 0, &header, sizeof(header));
	return size_of(&header) <= HM_PAGE_BYTES;
}

void
hm_tree_read(const HmStore *store, const HmPages *pages, uint32 page, HmNode *node)
{
	char *memory = palloc(HM_PAGE_BYTES);
	uint32 continues = hm_pages_read(store, pages, page, 0, memory, HM_PAGE_BYTES).continues;
	NodeHeader header;
	Size size;

	if (continues > 0)
		hm_pages_read(store, pages, page -= continues, 0, memory, HM_PAGE_BYTES);
	header = *(NodeHeader *) memory;
	size = size_of(&header);
	if (header.nitems == 0 || header.nitems > HM_MAX_NODE_ITEMS || !AllocSizeIsValid(size))
		hm_report_damage(store, "A node of a run has an impossible size.");
	if (size > HM_PAGE_BYTES)
		memory = repalloc(memory, size);
	for (uint32 i = 1; i < hm_pages_for(size); i++)
		hm_pages_read(store, pages, page + i, 0, memory + i * HM_PAGE_BYTES,
					  Min(size - i * HM_PAGE_BYTES, HM_PAGE_BYTES));

	*node = (HmNode){.memory = memory,
					 .offsets = (uint32 *) (memory + header.offsets_at),
					 .nitems = (int) header.nitems,
					 .first_item = header.first_item,
					 .page = page,
					 .end = page + hm_pages_for(size)};
}

/* Search the first 'high' items, whose separators start 'skip' bytes into them. */
static int
search(const HmNode *node, int high, Size skip, bool after, HmLocateSeparator locate, void *arg)
{
	int low = 0;

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		int side = locate(hm_node_item(node, middle) + skip, arg);

		if (side < 0 || (side == 0 && after))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int
hm_node_search(const HmNode *node, bool after, HmLocateSeparator locate, void *arg)
{
	return search(node, node->nitems, 0, after, locate, arg);
}

uint32
hm_tree_seek(const HmStore *store, const HmPages *pages, const HmTree *tree, bool last,
			 HmLocateSeparator locate, void *arg)
{
	uint32 page = tree->root;

	for (uint32 level = tree->height; level > 0; level--)
	{
		HmNode node;
		int child;

		/* The first child that reaches into the range or, with 'last', beyond it; else the last. */
		hm_tree_read(store, pages, page, &node);
		child = search(&node, node.nitems - 1, sizeof(Downlink), last, locate, arg);
		page = ((Downlink *) hm_node_item(&node, child))->page;
		pfree(node.memory);
	}
	return page;
}
