"""The peer of the throughput benchmark: Celery on its defaults, with a task that does nothing."""

import os

from celery import Celery

url = os.environ["STOCK_CELERY_URL"]
app = Celery("stock", broker=url, backend=url)


@app.task(name="nothing")
def nothing(number):
    return number
