from django.contrib.postgres.operations import CreateExtension
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("trips", "0001_initial")]
    operations = [
        CreateExtension("hudimerge"),
        migrations.RunSQL(
            "ALTER TABLE riders SET ACCESS METHOD hudimerge, "
            "SET (merge_key = 'email', insert_only = 'joined')",
            reverse_sql="ALTER TABLE riders SET ACCESS METHOD heap",
        ),
        migrations.RunSQL(
            "ALTER TABLE trips SET ACCESS METHOD hudimerge, SET (ordering = 'ts')",
            reverse_sql="ALTER TABLE trips SET ACCESS METHOD heap",
        ),
    ]
