/*
 * hudi_ignored.c
 *	  Hudi's options that cannot change a row, whatever their values.
 *
 * A family, ending in *, is listed only where a misspelling within it does no harm.  A member that
 * does matter is in hm_options or hm_hudi_rules, which are searched first.  Names that do not begin
 * with "hoodie." are Flink's.
 */
#include "postgres.h"

#include "rule/hudi_options.h"

/* clang-format off */
static const char *const storage[] = {
	/* files */
	"hoodie.parquet.*", "hoodie.orc.*", "hoodie.hfile.*", "hoodie.lance.*", "hoodie.logfile.*",
	"hoodie.storage.*", "hoodie.copyonwrite.*", "hoodie.filesystem.*", "hoodie.file.*",
	"hoodie.fileid.*", "hoodie.fs.*", "hoodie.io.*", "hoodie.base.*", "hoodie.table.base.*",
	"hoodie.table.log.*", "hoodie.table.ro.file.format", "hoodie.table.rt.file.format",
	"hoodie.table.multiple.base.file.formats.enable", "hoodie.table.format",
	"hoodie.avro.write.support.class", "hoodie.record.size.*", "hoodie.merge.small.file.*",
	"hoodie.merge.use.record.positions", "hoodie.write.record.positions",
	"hoodie.optimized.log.blocks.scan.enable", "path", "hadoop.*", "parquet.*", "write.parquet.*",
	"write.log.*", "write.log_block.*", "write.insert.cluster",
	/* hoodie.properties and the timeline */
	"hoodie.table.name", "hoodie.database.name", "hoodie.datasource.write.table.name",
	"hoodie.table.version", "hoodie.table.initial.version", "hoodie.write.table.version",
	"hoodie.write.auto.upgrade", "hoodie.table.checksum", "hoodie.timeline.*",
	"hoodie.table.timeline.timezone", "hoodie.bootstrap.*",
	/* how partitions and keys are written in paths and files */
	"hoodie.datasource.write.hive_style_partitioning",
	"hoodie.datasource.write.partitionpath.urlencode",
	"hoodie.datasource.write.slash.separated.date.partitioning",
	"hoodie.datasource.write.drop.partition.columns", "hoodie.partition.metafile.*",
	"hoodie.datasource.partition_extractor_class", "hoodie.table.partition_extractor_class",
	"hoodie.skip.default.partition.validation", "hoodie.assume.date.partitioning",
	"hoodie.datasource.write.keygenerator.consistent.*", "hoodie.write.complex.keygen.*",
	"partition.default_name",
	/* compaction and clustering */
	"hoodie.compact.*", "hoodie.compaction.*", "hoodie.log.compaction.*",
	"hoodie.datasource.compaction.*", "hoodie.clustering.*", "hoodie.datasource.clustering.*",
	"hoodie.layout.*", "hoodie.table.services.*", "hoodie.table.service.*", "compaction.*",
	"clustering.*",
	/* indexes */
	"hoodie.index.*", "hoodie.bloom.*", "hoodie.simple.index.*", "hoodie.global.*",
	"hoodie.bucket.*", "hoodie.record.index.*", "hoodie.hbase.*", "hoodie.expression.index.*",
	"hoodie.metadata.*", "hoodie.table.metadata.*", "hoodie.table.index.*",
	"hoodie.table.secondary.indexes.*", "hoodie.datasource.write.secondarykey.column",
	"hoodie.enable.data.skipping", "index.bootstrap.*", "index.state.ttl", "index.partition.regex",
	"index.rli.*", "index.write.tasks", "metadata.*",
	/* the cleaner */
	"hoodie.clean.*", "hoodie.cleaner.*", "hoodie.prewrite.cleaner.*", "hoodie.write.empty.clean.*",
	"hoodie.keep.*", "hoodie.archive.*", "hoodie.archivelog.*", "hoodie.commits.archival.*",
	"clean.*", "archive.*", NULL};

static const char *const jobs[] = {
	/* parallelism and memory */
	"hoodie.insert.shuffle.*", "hoodie.upsert.shuffle.*", "hoodie.delete.shuffle.*",
	"hoodie.bulkinsert.*", "hoodie.finalize.write.parallelism", "hoodie.memory.*",
	"hoodie.common.*", "hoodie.write.buffer.*", "hoodie.write.executor.*",
	"hoodie.write.status.storage.level", "hoodie.write.tagged.record.storage.level",
	"hoodie.writestatus.class", "hoodie.release.resource.on.completion.enable",
	"hoodie.datasource.write.row.writer.enable", "hoodie.write.merge.handle.fallback",
	"hoodie.spark.sql.optimized.writes.enable", "hoodie.spark.sql.merge.into.partial.updates",
	"write.tasks", "write.task.max.size", "write.bucket_assign.tasks",
	"write.index_bootstrap.tasks", "write.batch.size", "write.buffer.*", "write.bulk_insert.*",
	"write.insert.partitioner.*", "write.memory.*", "write.merge.max_memory", "write.sort.memory",
	"write.rate.limit", "write.incremental.job.graph.generation",
	/* commits, and recovery from failed ones */
	"hoodie.auto.commit", "hoodie.allow.empty.commit", "hoodie.rollback.*", "hoodie.markers.*",
	"hoodie.write.markers.*", "hoodie.embed.timeline.*", "hoodie.consistency.check.*",
	"hoodie.optimistic.consistency.*", "hoodie.client.*", "hoodie.fail.*",
	"hoodie.block.writes.on.speculative.execution", "hoodie.merge.data.validation.enabled",
	"hoodie.write.can.ignore.post.commit.failures", "hoodie.datasource.write.streaming.*",
	"hoodie.datasource.write.commitmeta.key.prefix", "hoodie.write.rolling.metadata.*",
	"write.retry.*", "write.commit.ack.timeout", "write.fail.fast", "write.extra.metadata.enabled",
	/* internal ones */
	"_hoodie.*", "_.hoodie.*", NULL};

static const char *const locks[] = {
	"hoodie.write.lock.*", "hoodie.write.concurrency.*", "hoodie.auto.adjust.lock.configs",
	"hoodie.write.num.retries.on.conflict.failures", "hoodie.write.application.id",
	"hoodie.time.generator.*", "write.client.id", NULL};

static const char *const other_systems[] = {
	/* catalogs */
	"hoodie.datasource.hive_sync.*", "hoodie.datasource.meta.sync.*",
	"hoodie.datasource.meta_sync.*", "hoodie.meta.sync.*", "hoodie.meta_sync.*",
	"hoodie.metaserver.*", "hoodie.spark.polaris.*", "hoodie.aws.*", "hoodie.gcp.*", "hive_sync.*",
	/* metrics and callbacks */
	"hoodie.metrics.*", "hoodie.write.commit.callback.*", "hoodie.sensitive.config.keys",
	"hoodie.payload.event.time.field", "hoodie.write.track.event.time.watermark",
	/* sources */
	"hoodie.streamer.*", "hoodie.deltastreamer.*", "hoodie.kafka.*", "kafka.offset.trace.*", NULL};

static const char *const schemas[] = {
	"hoodie.avro.schema", "hoodie.avro.schema.*", "hoodie.internal.schema", "hoodie.write.schema",
	"hoodie.table.create.schema", "hoodie.schema.*", "hoodie.datasource.write.schema.*",
	"hoodie.datasource.write.reconcile.schema", "hoodie.datasource.write.new.columns.nullable",
	"hoodie.write.set.null.for.missing.columns", "source.avro-schema", "source.avro-schema.path",
	"write.utc-timezone", NULL};

static const char *const precombining[] = {
	"hoodie.combine.before.insert", "hoodie.combine.before.upsert", "hoodie.combine.before.delete",
	"hoodie.merge.allow.duplicate.on.inserts", "write.precombine", "write.insert.drop.duplicates",
	NULL};

static const char *const meta_columns[] = {
	"hoodie.populate.meta.fields", "hoodie.allow.operation.metadata.field", NULL};

static const char *const change_logs[] = {
	"hoodie.table.cdc.enabled", "hoodie.table.cdc.supplemental.logging.mode", "hoodie.cdc.*",
	"cdc.enabled", "cdc.supplemental.logging.mode", "changelog.enabled", NULL};

static const char *const bad_records[] = {
	"hoodie.errortable.*", "hoodie.write.ignore.failed", "write.ignore.failed", NULL};

static const char *const time_partitions[] = {
	"hoodie.keygen.*", "hoodie.deltastreamer.keygen.*", "write.partition.format", NULL};

static const char *const moves[] = {
	"hoodie.bloom.index.update.partition.path", "hoodie.simple.index.update.partition.path",
	"hoodie.record.index.update.partition.path", "hoodie.hbase.index.update.partition.path", NULL};

static const char *const reading[] = {
	"hoodie.datasource.read.*", "hoodie.datasource.query.incremental.format", "hoodie.read.*",
	"hoodie.fileIndex.*", "read.*", "lookup.*", NULL};

/* Each of these adjusts something that hm_hudi_rules refuses. */
static const char *const dependents[] = {
	"hoodie.precommit.validators.*", "hoodie.partition.ttl.management.strategy.type",
	"hoodie.partition.ttl.strategy.partition.selected",
	"hoodie.partition.ttl.strategy.max.delete.partitions", "hoodie.datasource.overwrite.mode",
	"write.partition.overwrite.mode", NULL};

const HmHudiAnswer hm_hudi_ignored[] = {
	{moves, .detail = "A row is always in the partition that its values name."},
	{time_partitions, .detail = "Only PARTITION BY says which partition a row is in."},
	{storage, .detail = HM_HUDI_STORAGE_DETAIL},
	{jobs, .detail = "It tunes a Spark or Flink job, and there is none here."},
	{locks, .detail = "Any number of transactions may write a table at once."},
	{other_systems, .detail = "Hudi's catalogs, metrics, callbacks and sources are not used here."},
	{schemas, .detail = "The table's columns are its schema, and ALTER TABLE changes them."},
	{precombining, .detail = "The records of one key are always merged."},
	{meta_columns, .detail = "A table has only the _hoodie_ columns that it declares."},
	{change_logs, .detail = "A table keeps its changes only if it has a history.",
	 .hint = "To call hudimerge.cdc(), set history_retention."},
	{bad_records, .detail = "A bad record fails its statement.",
	 .hint = "To set bad records aside, call hudimerge.upsert() with on_error = 'reject'."},
	{reading, .detail = "It tunes one of Hudi's readers, and there is none here."},
	{dependents, .detail = "It adjusts a feature that is not in use."},
	{NULL},
};
/* clang-format on */
