from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    operations = [
        migrations.CreateModel(
            name="Rider",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("email", models.TextField(unique=True)),
                ("name", models.TextField()),
                ("joined", models.DateTimeField(auto_now_add=True)),
            ],
            options={"db_table": "riders"},
        ),
        migrations.CreateModel(
            name="Trip",
            fields=[
                ("uuid", models.TextField(primary_key=True, serialize=False)),
                ("ts", models.BigIntegerField()),
                ("fare", models.FloatField()),
                ("rider", models.ForeignKey("trips.Rider", models.PROTECT, null=True)),
            ],
            options={"db_table": "trips"},
        ),
    ]
