from django.db import models


class Trip(models.Model):
    uuid = models.TextField(primary_key=True)
    ts = models.BigIntegerField()
    fare = models.FloatField()

    class Meta:
        db_table = "trips"
