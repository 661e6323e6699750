/*
 * hudi_rules.c
 *	  Hudi's options that can change a row: which of their values we follow, and which we refuse.
 *
 * RESET gives no value, and gets the first answer that lists the name.
 */
#include "postgres.h"

#include "rule/hudi_options.h"

#define MODEL "org.apache.hudi.common.model."
#define FLINK_MODEL "org.apache.hudi.client.model."
#define KEYGEN "org.apache.hudi.keygen."

/* clang-format off */
static const char *const ordering_fields[] = {
	"hoodie.datasource.write.precombine.field", "hoodie.table.precombine.field",
	"hoodie.table.ordering.fields", "hoodie.payload.ordering.field", "ordering.fields",
	"precombine.field", "write.precombine.field", NULL};

static const char *const index_types[] = {"hoodie.index.type", "index.type", NULL};

static const char *const mergers[] = {
	"hoodie.write.record.merge.custom.implementation.classes",
	"hoodie.datasource.write.record.merger.impls", "record.merger.impls", NULL};

/* These only carry out the merge mode or the payload, on one engine's records. */
static const char *const plain_mergers[] = {
	"", MODEL "HoodieAvroRecordMerger", MODEL "HoodiePreCombineAvroRecordMerger",
	MODEL "EventTimeBasedAvroRecordMerger", MODEL "OverwriteWithLatestMerger",
	"org.apache.hudi.HoodieSparkRecordMerger", "org.apache.hudi.DefaultSparkRecordMerger",
	"org.apache.hudi.OverwriteWithLatestSparkRecordMerger",
	"org.apache.hudi.hadoop.HoodieHiveRecordMerger",
	"org.apache.hudi.hadoop.DefaultHiveRecordMerger",
	"org.apache.hudi.hadoop.OverwriteWithLatestHiveRecordMerger",
	FLINK_MODEL "EventTimeFlinkRecordMerger", FLINK_MODEL "CommitTimeFlinkRecordMerger", NULL};

static const char *const strategies[] = {
	"recordMergeStrategyId", "recordMergerStrategy", "hoodie.record.merge.strategy.id",
	"hoodie.write.record.merge.strategy.id", "hoodie.datasource.write.record.merger.strategy",
	"record.merger.strategy", NULL};

static const char *const merge_handles[] = {
	"hoodie.write.merge.handle.class", "hoodie.write.concat.handle.class", NULL};

static const char *const key_generators[] = {
	"hoodie.datasource.write.keygenerator.class", "hoodie.table.keygenerator.class",
	"hoodie.datasource.write.keygenerator.type", "hoodie.table.keygenerator.type",
	"hoodie.sql.origin.keygen.class", NULL};

static const char *const partition_fields[] = {
	"hoodie.datasource.write.partitionpath.field", "hoodie.table.partition.fields", NULL};

static const char *const operations[] = {
	"hoodie.datasource.write.operation", "hoodie.spark.sql.insert.into.operation",
	"hoodie.sql.insert.mode", "write.operation", NULL};

static const char *const duplicate_policies[] = {
	"hoodie.datasource.insert.dup.policy", "hoodie.datasource.write.insert.drop.duplicates", NULL};

static const char *const bulk_insert[] = {"hoodie.sql.bulk.insert.enable", NULL};

static const char *const partial_schemas[] = {"hoodie.write.partial.update.schema", NULL};

static const char *const validators[] = {
	"hoodie.precommit.validators", "hoodie.prewrite.validators", NULL};

static const char *const partition_removals[] = {
	"hoodie.partition.ttl.inline", "hoodie.partition.ttl.strategy.days.retain",
	"hoodie.partition.ttl.strategy.class", "hoodie.datasource.write.partitions.to.delete", NULL};

static const char *const bootstrap_paths[] = {"hoodie.bootstrap.base.path", NULL};

static const char *const queries[] = {
	"hoodie.datasource.query.type", "hoodie.datasource.view.type", "hoodie.datasource.merge.type",
	"as.of.instant", "hoodie.datasource.read.begin.instanttime",
	"hoodie.datasource.read.end.instanttime", "read.start-commit", "read.end-commit",
	"read.streaming.start-commit", NULL};

static const char *const connectors[] = {"connector", NULL};

#define ONE_OF(...) ((const char *const[]){__VA_ARGS__, NULL})
#define ANY_OTHER NULL
#define IGNORED(detail) HM_HUDI_IGNORED, detail
#define REFUSED(detail, hint) HM_HUDI_REFUSED, detail, hint
#define SPELLS(id) HM_HUDI_SPELLS, NULL, NULL, id
#define IMPLIES(id, text) HM_HUDI_IMPLIES, NULL, NULL, id, text

#define IS_THE_CASE IGNORED("It asks for what hudimerge does anyway.")

const HmHudiAnswer hm_hudi_rules[] = {
	{ordering_fields, ONE_OF("", "no_precombine"), IMPLIES(HM_OPT_ORDERING, NULL)},
	{ordering_fields, ANY_OTHER, SPELLS(HM_OPT_ORDERING)},

	{ONE_OF("hoodie.table.legacy.payload.class"), NULL, SPELLS(HM_OPT_PAYLOAD)},

	/* Flink's index is global unless index.global.enabled is false. */
	{index_types, ONE_OF("GLOBAL_*", "RECORD_INDEX", "HBASE", "FLINK_STATE"),
	 IMPLIES(HM_OPT_GLOBAL_KEY, "on")},
	{index_types, ANY_OTHER, IGNORED(HM_HUDI_STORAGE_DETAIL)},

	{mergers, plain_mergers, IGNORED("The merge mode or the payload says how records merge.")},
	{mergers, ONE_OF(FLINK_MODEL "PartialUpdateFlinkRecordMerger"),
	 IMPLIES(HM_OPT_PAYLOAD, "PartialUpdateAvroPayload")},
	{mergers, ANY_OTHER,
	 REFUSED("Only Hudi's own record mergers are known.",
			 "For a rule of your own, use merge_function.")},

	/* The first is event time's id, but before Hudi 1.0 it stood beside every payload. */
	{strategies,
	 ONE_OF("eeb8d96f-b1e4-49fd-bbf8-28ac514178e5", "00000000-0000-0000-0000-000000000000", ""),
	 IGNORED("The merge mode or the payload says how records merge.")},
	{strategies, ONE_OF("ce9acb64-bde0-424c-9b91-f6ebba25356d"),
	 IMPLIES(HM_OPT_MERGE_MODE, "commit_time")},
	{strategies, ONE_OF("1897ef5f-18bc-4557-939c-9d6a8afd1519"),
	 IMPLIES(HM_OPT_MERGE_MODE, "custom")},
	{strategies, ANY_OTHER,
	 REFUSED("Only Hudi's own merge strategies are known.",
			 "For a rule of your own, use merge_function.")},

	{merge_handles, ONE_OF("org.apache.hudi.io.*"), IGNORED(HM_HUDI_STORAGE_DETAIL)},
	{merge_handles, ANY_OTHER,
	 REFUSED("Only Hudi's own merge handles are known.",
			 "For a rule of your own, use merge_function.")},

	{partial_schemas, ONE_OF(""), IS_THE_CASE},
	{partial_schemas, ANY_OTHER,
	 REFUSED("Each statement or record says which columns it leaves out.",
			 "Use partial_update = 'ignore_unlisted', or missing_column.")},

	{key_generators,
	 ONE_OF("", KEYGEN "Simple*", KEYGEN "Complex*", KEYGEN "Nonpartitioned*", KEYGEN "Global*",
			  KEYGEN "AutoRecordGen*", "org.apache.spark.sql.hudi.command.SqlKeyGenerator",
			  "SIMPLE", "SIMPLE_AVRO", "COMPLEX", "COMPLEX_AVRO", "NON_PARTITION",
			  "NON_PARTITION_AVRO", "GLOBAL_DELETE", "GLOBAL_DELETE_AVRO", "AUTO_RECORD",
			  "AUTO_RECORD_AVRO", "SPARK_SQL", "USER_PROVIDED"),
	 IGNORED("The primary key and PARTITION BY give a record its key and its partition.")},
	{key_generators,
	 ONE_OF(KEYGEN "TimestampBased*", KEYGEN "CustomKeyGenerator",
			  KEYGEN "CustomAvroKeyGenerator", "TIMESTAMP", "TIMESTAMP_AVRO", "CUSTOM",
			  "CUSTOM_AVRO"),
	 HM_HUDI_IGNORED, "A partition column is part of the key with its whole value.",
	 "For one row a day or an hour, partition by a column that holds only the day or the hour."},
	{key_generators, ANY_OTHER,
	 REFUSED("A key is made of columns, not computed by a class.",
			 "Put the key in a column, such as a generated one, and make that the primary key.")},

	{partition_fields, ONE_OF(""), IS_THE_CASE},
	{partition_fields, ANY_OTHER,
	 REFUSED("An option cannot partition a table.",
			 "Leave it out, and use PARTITION BY.")},

	{partition_removals, ONE_OF("", "false", "-1"), IS_THE_CASE},
	{partition_removals, ANY_OTHER,
	 REFUSED("A table never removes its own partitions.",
			 "Use DROP TABLE or TRUNCATE on the partition, or have pg_partman do so.")},

	{operations, ONE_OF("upsert"), IS_THE_CASE},
	{operations, ONE_OF("insert", "bulk_insert", "non-strict"),
	 REFUSED("It keeps duplicates, and a table with a key merges them.",
			 "Leave it out. To keep duplicates, leave out the key too.")},
	{operations, ONE_OF("strict"),
	 REFUSED("A record whose key has a row is merged with it.",
			 "To have duplicates fail, use an ordinary table.")},
	{operations, ANY_OTHER,
	 REFUSED("The statement says what a write does, and INSERT upserts.",
			 "Leave it out. Use DELETE or hudimerge.delete_event() to delete, and TRUNCATE to "
			 "overwrite.")},

	{bulk_insert, ONE_OF("false"), IS_THE_CASE},
	{bulk_insert, ANY_OTHER,
	 REFUSED("It keeps duplicates, and a table with a key merges them.",
			 "Leave it out. To keep duplicates, leave out the key too.")},

	{duplicate_policies, ONE_OF("none", "false"), IS_THE_CASE},
	{duplicate_policies, ANY_OTHER,
	 REFUSED("A record whose key has a row is merged with it.",
			 "To keep each key's first record, use merge_mode = 'commit_time' and "
			 "on_tie = 'first'. To have duplicates fail, use an ordinary table.")},

	{validators, ONE_OF(""), IS_THE_CASE},
	{validators, ANY_OTHER,
	 REFUSED("Validator classes cannot be run.",
			 "Use a CHECK constraint or a constraint trigger.")},

	{ONE_OF("hoodie.streamer.transformer.*", "hoodie.deltastreamer.transformer.*"), NULL,
	 REFUSED("Records are merged as they are sent.",
			 "Transform them in INSERT ... SELECT, or in a BEFORE INSERT trigger.")},

	{bootstrap_paths, ONE_OF(""), IS_THE_CASE},
	{bootstrap_paths, ANY_OTHER,
	 REFUSED("Files cannot be adopted as a table's rows.",
			 "Load them with COPY, or call hudimerge.convert() on a table that has them.")},

	{queries, ONE_OF("", "snapshot", "realtime", "payload_combine", "earliest"), IS_THE_CASE},
	{queries, ANY_OTHER,
	 REFUSED("A query of the table always returns its current, merged rows.",
			 "Call hudimerge.read_optimized(), as_of(), changes() or cdc().")},

	{connectors, ONE_OF("hudi"), IS_THE_CASE},
	{connectors, ANY_OTHER,
	 REFUSED("A hudimerge table holds its own rows.",
			 "To read another system's, use a foreign table.")},

	{NULL},
};
/* clang-format on */
