{% macro hudimerge(options) %}
SELECT hudimerge.convert('{{ this }}', $${{ tojson(options) }}$$)
WHERE hudimerge.options('{{ this }}') IS NULL
{% endmacro %}
