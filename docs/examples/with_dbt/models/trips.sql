{{ config(materialized='incremental', incremental_strategy='append',
          post_hook="{{ hudimerge({'primary_key': 'uuid', 'ordering': 'ts'}) }}") }}

SELECT uuid, ts, fare, load_id FROM {{ source('landed', 'trip_events') }}
{% if is_incremental() %}
WHERE load_id > (SELECT coalesce(max(load_id), 0) FROM {{ this }})
{% endif %}
