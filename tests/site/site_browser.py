"""Headless browsers that fetch no driver and reach only files and loopback, and the means to use a page."""

import os
import shutil

from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

CHROMIUM, CHROMEDRIVER = shutil.which("chromium"), shutil.which("chromedriver")
FIREFOX, GECKODRIVER = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
_FLAGS = (
    "--headless=new",
    "--window-size=1360,900",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # No DNS over HTTPS either.
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.download.folderList": 2,  # The folder in browser.download.dir.
    "browser.download.alwaysOpenPanel": False,
}
_OFFLINE = {"SE_AVOID_STATS": "true", "SE_OFFLINE": "true"}


def chromium_problem():
    return "" if CHROMIUM and CHROMEDRIVER else "needs a browser: apt install chromium chromium-driver"


def firefox_problem():
    return "" if FIREFOX and GECKODRIVER else "needs Firefox and geckodriver: see .ci/run"


def start_chromium(downloads):
    os.environ.update(_OFFLINE)
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium's sandbox does not start as root.
    driver = webdriver.Chrome(options, webdriver.ChromeService(CHROMEDRIVER))
    # Or it would ask whether to keep a Python file.
    driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)})
    return driver


def start_firefox(downloads):
    os.environ.update(_OFFLINE)
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    for flag in ("--headless", "--width=1360", "--height=900"):
        options.add_argument(flag)
    for name, value in {**_PREFERENCES, "browser.download.dir": str(downloads)}.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(GECKODRIVER))


class Tab:
    def __init__(self, driver):
        self.driver, self._handle = driver, driver.current_window_handle

    def another(self):
        self.driver.switch_to.new_window("tab")
        return Tab(self.driver)

    def come_to_front(self):
        self.driver.switch_to.window(self._handle)

    def close_others(self):
        """This one forgets its drafts too, since a later server may get the same port."""
        for handle in set(self.driver.window_handles) - {self._handle}:
            self.driver.switch_to.window(handle)
            self.driver.close()
        self.come_to_front()
        self.run("if (location.protocol === 'http:') sessionStorage.clear()")
        self.open("about:blank")
        self.complaints()

    def open(self, address):
        self.driver.get(address)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def update(self):
        """A live page updates at once when it comes back into sight, which saves the wait for its timer."""
        self.run("document.dispatchEvent(new Event('visibilitychange'))")

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def follow(self, text):
        self.driver.find_element(By.PARTIAL_LINK_TEXT, text).click()

    def choose(self, name, option):
        Select(self.one(f"[name={name}]")).select_by_visible_text(option)

    def value(self, name):
        return self.one(f"[name={name}]").get_property("value")

    def text(self, selector="main"):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def visible(self, selector):
        drawn = "[...document.querySelectorAll(arguments[0])].filter(each => each.getBoundingClientRect().width)"
        return self.run(f"return {drawn}.map(each => each.textContent)", selector)

    def listed(self):
        return self.visible(".findings a")

    def is_on_screen(self, selector):
        box = "const box = document.querySelector(arguments[0]).getBoundingClientRect()"
        return self.run(f"{box}; return box.height > 0 && box.top > -1 && box.bottom < innerHeight + 1", selector)

    def has_focus(self, selector):
        return self.run("return document.activeElement.matches(arguments[0])", selector)

    def complaints(self):
        """What the console has had since the last call. Firefox's driver keeps no log."""
        return self.driver.get_log("browser") if self.driver.name == "chrome" else []

    def until(self, condition):
        WebDriverWait(self.driver, 30, 0.03, [WebDriverException]).until(lambda _: condition())
