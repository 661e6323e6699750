/*
 * xact.h
 *	  All that the extension keeps for the current transaction.
 *
 * There is one HmXact, with a part for each table that the transaction has touched and one for each
 * running statement.  It is made on first use in TopTransactionContext, as is whatever it points
 * to.  hooks/xact_end.c ends it.  A module that needs state for a transaction adds a field here,
 *and needs no code to reset it.
 *
 * A flag may overstate after a subtransaction has rolled back.  That costs time, never correctness.
 */
#ifndef HM_XACT_H
#define HM_XACT_H

#include "lib/ilist.h"
#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/hsearch.h"
#include "utils/relcache.h"

/*
 * What one callback of the access method knows about the row in hand, for the index callbacks that
 * the executor calls next.  An error can come in between, so neither field is trusted for long:
 * 'version' is reset before each write to the base, and 'checked_index' when it is used or when a
 * subtransaction aborts.
 */
typedef struct HmRowInHand
{
	/* A version that needs no settling when it enters the key's indexes; invalid if none */
	ItemPointerData version;
	bool entered; /* it is in all of them already; otherwise it has its old version's key */

	/* The index whose exclusion check of a record is to be skipped, as the fold has made it */
	Relation checked_index;

	/*
	 * ON CONFLICT is inserting a global key that already has a row.  That is an error, unless the
	 * speculative insertion is then taken back.
	 */
	bool repeats_key;
} HmRowInHand;

/* A transaction that reads while it has stored more runs than this stores small batches loose. */
#define HM_MANY_OWN_RUNS 128

/* No row has an id between 'last' and 'taken', as far as this command can tell. */
typedef struct HmFreeIds
{
	bool is_known;
	CommandId cid;
	int64 last;
	int64 taken;
} HmFreeIds;

typedef struct HmTableXact
{
	Oid relid;
	bool row_mode;		  /* it holds the table's gate in row mode */
	bool nothing_pending; /* and no key is locked; that holds while in row mode */
	bool compacted;		  /* it has taken records out of the delta that others still see */

	bool carried_forward; /* one of its rounds has left records pending, at its watermark */

	/* write/held_keys.c: what prepared transactions hold, found once in row mode */
	bool knows_held_keys;
	struct HmHeldKeys *held_keys;

	/* See HmXact */
	bool key_was_reindexed;
	bool index_was_made_valid;

	bool needs_instant;	   /* it has rows in the delta that await one */
	int64 nrecords;		   /* sent to the delta, or to a batch that is bound for it */
	CommandId appended_at; /* the command counter when it last stored some there */

	dlist_head batches; /* write/batch.c, the oldest first */
	bool flushing;		/* one of them is being folded */

	/* Its loose records, so that they can be found without reading everyone else's */
	ItemPointer loose;
	SubTransactionId *loose_written_in;
	int64 nloose;
	int64 max_loose;

	/* See write/own_runs.c */
	bool reads_own_loose;
	int64 nruns;
	bool reads_many_own_runs;
	CommandId last_loose_command;

	struct HmActivity *activity; /* table/activity.c; NULL unless the table keeps history */
	struct HmWatch *watch;		 /* write/watch.c */
	struct HmShortcut *shortcut; /* write/shortcut.c */
	HmRowInHand in_hand;
	HmFreeIds free_ids;						/* write/identity.c */
	SubTransactionId references_settled_in; /* write/references.c */

	/* write/global.c: the OIDs of the partitions that share its key, as a command found them */
	List *family;
	Oid family_root;
	CommandId family_cid;
} HmTableXact;

/* The batches of all tables: see write/batch.c */
typedef struct HmBatches
{
	dlist_head all; /* the oldest first */
	Size open_bytes;
	struct HmBatch *last_added;

	/* The last command whose open batch had to be flushed from a deeper subtransaction */
	Oid interrupted_relid;
	CommandId interrupted_cid;

	/* How the layers below write/ have them flushed.  It is set along with the first batch. */
	void (*flush)(Oid relid, CommandId before);
} HmBatches;

typedef struct HmXact
{
	HTAB *tables; /* of HmTableXact; NULL while there is none */
	HmTableXact *last_table;
	struct HmStatement *statement; /* statement/statement.c: the innermost that writes */

	int64 next_step;   /* see hm_take_steps() */
	bool committing;   /* it is too late for a new record to be appended */
	bool has_activity; /* some table has a note for its history log */
	bool has_instant;  /* the commit has drawn it, and written the history log */
	List *reindexed;   /* OIDs of the tables whose storage is to be checked: compact/rebuild.h */

	HmBatches batches;
	struct HmDeparture *departure;	  /* write/departure.c */
	struct HmSpool *spool;			  /* write/spool.c */
	struct HmExtraCommands *commands; /* table/commands.c */
	struct HmLastBlock *last_block;	  /* read/bottom.c */
	List *counts;					  /* table/counters.c */
} HmXact;

/* NULL until the transaction needs one.  Read this where none should be made. */
extern HmXact *hm_current_xact;

/* These make what they return, if need be. */
extern HmXact *hm_xact(void);
extern HmTableXact *hm_table_xact(Oid relid);

/* NULL if the transaction has no state for the table. */
extern HmTableXact *hm_table_xact_if_any(Oid relid);

/* The state of every table, in order of OID. */
extern List *hm_table_xacts(void);

/*
 * Store the transaction's batches for a table: all of them, or those that a snapshot with this
 * command id should see.  Beginning a fold and opening a reader do this, so only code that goes
 * around both has to.  It may fold records, and so wait for rows and raise the errors of a fold.
 */
extern void hm_xact_flush(Oid relid);
extern void hm_xact_flush_to_read(Oid relid, CommandId curcid);

/* Take the table's gate in row mode, unless the transaction has it.  See locks.h. */
extern void hm_enter_row_mode(HmTableXact *table_xact, bool to_commit);

/* Reserve 'count' places in the transaction's own order of arrival, and return the first. */
extern int64 hm_take_steps(int64 count);

/* Note the TID of a loose record that the current subtransaction has written. */
extern void hm_remember_loose(HmTableXact *table_xact, ItemPointerData tid);

/* For hooks/xact_end.c */
extern void hm_xact_abort_subtransaction(SubTransactionId aborted);
extern void hm_xact_end(void);

#endif
