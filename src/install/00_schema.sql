\echo Use "CREATE EXTENSION hudimerge" to load this file. \quit

GRANT USAGE ON SCHEMA hudimerge TO PUBLIC;
