/*
 * tree.h
 *	  A sorted list of items on a run's pages, with a static btree above it.
 *
 * Items are opaque here.  A node is one page, or several if its items are large, and is known by
 * the number of any of them.  The leaves have consecutive pages.  An inner node has, for each
 * child, a separator that the caller made from the child's last item.
 */
#ifndef HM_TREE_H
#define HM_TREE_H

#include "lib/stringinfo.h"
#include "storage/itemptr.h"

#include "storage/pages.h"

#define HM_MAX_NODE_ITEMS 1024

/* This struct is stored. */
typedef struct HmTree
{
	uint32 first; /* page of the leaves */
	uint32 end;	  /* ... and the one after their last */
	uint32 root;
	uint32 height; /* 0 if the root is a leaf, or the list cannot be searched */
} HmTree;

typedef struct HmNode
{
	char *memory; /* for the caller to pfree */
	const uint32 *offsets;
	int nitems;
	int64 first_item; /* its place in the list */
	uint32 page;	  /* its first */
	uint32 end;
} HmNode;

/* Append to 'separator', in MAXALIGNed steps, what searches need to know of an item. */
typedef void (*HmMakeSeparator)(char *item, StringInfo separator, void *arg);

/* Says whether a separator lies before (negative), inside (zero) or after the range searched. */
typedef int (*HmLocateSeparator)(char *separator, void *arg);

typedef struct HmTreeWriter HmTreeWriter;

/*
 * Nothing else may be added to 'pages' until hm_tree_writer_end().  Without 'separate' there are
 * only leaves.  The writer lives in the current memory context.
 */
extern HmTreeWriter *hm_tree_writer_begin(HmPageWriter *pages, HmPageKind kind,
										  HmMakeSeparator separate, void *arg);

/* Returns the buffer to which the caller must append the item: MAXALIGN(size) bytes. */
extern StringInfo hm_tree_writer_add(HmTreeWriter *writer, Size size);

/* For a tree whose leaves have another format: add a whole one.  'last' is for its separator. */
extern void hm_tree_writer_add_leaf(HmTreeWriter *writer, const char *data, Size size, char *last);

/* The first page of the last item's node, and 1 more than its index there */
extern ItemPointerData hm_tree_writer_place(const HmTreeWriter *writer);

/* The memory that the separators take so far */
extern Size hm_tree_writer_size(const HmTreeWriter *writer);
extern HmTree hm_tree_writer_end(HmTreeWriter *writer);

/* An upper bound on the size of a node, given that of the largest item */
extern Size hm_tree_node_bytes(Size largest_item);

/* Read the node that has this page into the current memory context. */
extern void hm_tree_read(const HmStore *store, const HmPages *pages, uint32 page, HmNode *node);
extern bool hm_tree_node_is_one_page(const HmStore *store, const HmPages *pages, uint32 page);

/* The index of a leaf's first item that is not before the range or, with 'after', is after it. */
extern int hm_node_search(const HmNode *node, bool after, HmLocateSeparator locate, void *arg);

/*
 * A page of the first leaf that can have an item in the range or, with 'last', of the last such
 * leaf.  The tree must not be empty.
 */
extern uint32 hm_tree_seek(const HmStore *store, const HmPages *pages, const HmTree *tree,
						   bool last, HmLocateSeparator locate, void *arg);

static inline char *
hm_node_item(const HmNode *node, int index)
{
	Assert(index >= 0 && index < node->nitems);
	return node->memory + node->offsets[index];
}

#endif
