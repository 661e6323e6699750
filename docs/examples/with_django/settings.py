"""Connects by the PG* environment variables."""
import os

SECRET_KEY = "only an example"
INSTALLED_APPS = ["trips"]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]},
}
