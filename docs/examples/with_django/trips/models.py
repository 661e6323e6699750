from django.db import models


class Rider(models.Model):
    """A serial id, and a natural key that records merge by."""

    id = models.BigAutoField(primary_key=True)
    email = models.TextField(unique=True)
    name = models.TextField()
    joined = models.DateTimeField(auto_now_add=True)

    class Meta:
        db_table = "riders"


class Trip(models.Model):
    """Records merge by the primary key, and the greatest ts wins."""

    uuid = models.TextField(primary_key=True)
    ts = models.BigIntegerField()
    fare = models.FloatField()
    rider = models.ForeignKey(Rider, models.PROTECT, null=True)

    class Meta:
        db_table = "trips"
