from tests.web.browser import page  # noqa: F401
