from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    operations = [
        migrations.CreateModel(
            name="Trip",
            fields=[
                ("uuid", models.TextField(primary_key=True, serialize=False)),
                ("ts", models.BigIntegerField()),
                ("fare", models.FloatField()),
            ],
            options={"db_table": "trips"},
        ),
    ]
